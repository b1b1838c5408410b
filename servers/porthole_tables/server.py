"""The MCP server. Its tools are defined in tools.json, which a client may read without a start."""

import asyncio
import json
import time
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from porthole_tables.database import Database
from porthole_tables.errors import Refusal
from porthole_tables.query import query
from porthole_tables.summaries import Summaries, describe


def serve(database: Database, worker: Executor) -> None:
    """The worker has one thread, so calls take turns."""
    definitions = json.loads(Path(__file__).with_name("tools.json").read_bytes())
    schemas = {tool["name"]: tool["inputSchema"] for tool in definitions["tools"]}
    tools: dict[str, Callable[..., dict[str, Any]]] = {
        "describe": partial(describe, database),
        "summarize": Summaries(database).summarize,
        "query": partial(query, database),
    }

    def result_of(text: str, value: object, meta: dict[str, Any]) -> types.CallToolResult:
        return types.CallToolResult(
            content=[types.TextContent(text=text)],
            structured_content=value,
            is_error=value is None,
            _meta=meta | {"porthole/files_read": sorted(map(str, list(database.files_read)))},
        )

    def answer(name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        database.files_read, database.ids_in_columns = set(), False
        value, meta = None, dict[str, Any]()
        try:
            for error in Draft202012Validator(schemas[name]).iter_errors(arguments):
                raise Refusal(f"Wrong arguments at {error.json_path}: {error.message[-300:]}")
            database.refresh()
            value = tools[name](**arguments)
            text = json.dumps(value, ensure_ascii=False)
            meta |= {"porthole/ids_in_columns": True} if database.ids_in_columns else {}
        except Refusal as refusal:
            text = str(refusal)
            meta |= {} if refusal.has_values else {"porthole/no_values": True}
        return result_of(text, value, meta)

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": definitions["tools"]})

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in tools:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name}")
        database.has_been_called = True
        work = worker.submit(answer, params.name, params.arguments or {})
        try:
            waiting = asyncio.wrap_future(work)
            # DuckDB cannot be interrupted within one call of a function.
            while not (await asyncio.wait([waiting], timeout=1))[0]:
                if time.monotonic() > database.deadline + 1:
                    return result_of(database.too_long, None, {"porthole/no_values": True})
            return waiting.result()
        finally:
            if not work.cancel() and work.running():
                database.connection.interrupt()

    async def speak() -> None:
        server: Server[Any] = Server(
            "tables",
            instructions=definitions["instructions"],
            on_list_tools=list_tools,
            on_call_tool=call_tool,
        )
        async with stdio_server() as streams:
            await server.run(streams[0], streams[1], server.create_initialization_options())

    asyncio.run(speak())
