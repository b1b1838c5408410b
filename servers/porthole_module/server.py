"""The MCP server around a set of functions."""

import os
import time
from collections.abc import AsyncIterator, Awaitable
from functools import partial
from threading import Thread
from typing import Any, TextIO

import anyio
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import ValidationError

from porthole_module.errors import describe_error
from porthole_module.results import MOST_ITEMS, ResultError, failure, success
from porthole_module.runner import Runner
from porthole_module.signatures import FunctionTool

EXIT_GRACE_SECONDS = 1.5

Result = types.CallToolResult
Pending = Awaitable[object] | AsyncIterator[object]


def serve(tools: dict[str, FunctionTool], reader: TextIO, writer: TextIO, read_only: bool) -> None:
    """Speak the protocol in a thread, and run calls in this one, until the client leaves."""
    runner = Runner()
    hints = types.ToolAnnotations(read_only_hint=True) if read_only else None
    listed = partial(types.Tool, annotations=hints)
    listing = [
        listed(name=name, description=tool.description or None, input_schema=tool.input_schema)
        for name, tool in tools.items()
    ]

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listing)

    async def call_tool(_: object, params: types.CallToolRequestParams) -> Result:
        if (name := params.name) not in tools:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {name}")
        outcome = await runner.call(partial(_start, name, tools[name], params.arguments or {}))
        if isinstance(outcome, Result):
            return outcome
        return await runner.finish(_finish(name, outcome))

    async def speak() -> None:
        server = Server[Any]("porthole-module", on_list_tools=list_tools, on_call_tool=call_tool)
        async with stdio_server(anyio.wrap_file(reader), anyio.wrap_file(writer)) as streams:
            await server.run(streams[0], streams[1], server.create_initialization_options())

    def speak_then_exit() -> None:
        try:
            anyio.run(speak)
        finally:
            runner.stop()
            # Python exits by itself unless a function, or a thread that it started, is stuck.
            time.sleep(EXIT_GRACE_SECONDS)
            os._exit(0)

    Thread(target=speak_then_exit, daemon=True).start()
    runner.work()


def _start(name: str, tool: FunctionTool, arguments: dict[str, Any]) -> Result | Pending:
    try:
        try:
            call = tool.bind(arguments)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            return failure(f"Wrong arguments for {name}. {'; '.join(problems)}")
        value = call()
        return value if isinstance(value, Awaitable | AsyncIterator) else success(value)
    except BaseException as error:
        return _failed(name, error)


async def _finish(name: str, pending: Pending) -> Result:
    try:
        if isinstance(pending, Awaitable):
            return success(await pending)
        items = []
        async for item in pending:
            items.append(item)
            if len(items) > MOST_ITEMS:
                break
        return success(items)
    except BaseException as error:
        return _failed(name, error)


def _failed(name: str, error: BaseException) -> Result:
    if isinstance(error, ResultError):
        return failure(f"{name} ran, but its result {error}.")
    return failure(f"{name} failed: {describe_error(error)}")
