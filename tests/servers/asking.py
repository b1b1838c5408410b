"""A server on the real SDK, with a tool that asks in the way of each era. It notes every run."""

from pathlib import Path

import mcp_types as types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server = MCPServer("asking", version="1", log_level="CRITICAL")


class Reason(BaseModel):
    why: str


@server.tool()
async def close(ctx: Context) -> str:
    with Path("runs").open("a") as runs:
        runs.write("x")
    answer = await ctx.elicit("Why?", Reason)
    return answer.data.why if answer.action == "accept" else answer.action


@server.tool()
async def sign_in(ctx: Context) -> str | types.InputRequiredResult:
    if ctx.input_responses:
        return ctx.input_responses["page"].action
    page = types.ElicitRequestURLParams(message="Sign in.", url="https://example.invalid/")
    return types.InputRequiredResult(input_requests={"page": types.ElicitRequest(params=page)})


server.run()
