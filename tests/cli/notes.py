"""A server under development. Its tools are those of logic.py, which a test writes beside it."""

import json
import sys
import traceback

import logic

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "notes", "version": "1"},
}


def call(name, arguments):
    try:
        data = getattr(logic, name)(**arguments)
    except Exception:
        traceback.print_exc()
        return {"content": [{"type": "text", "text": "It failed."}], "isError": True}
    return {"content": [{"type": "text", "text": json.dumps(data)}], "structuredContent": data}


for line in sys.stdin:
    message = json.loads(line)
    method, params = message.get("method"), message.get("params", {})
    if method == "tools/call":
        reply = {"result": call(params["name"], params.get("arguments", {}))}
    elif method in ("initialize", "tools/list"):
        reply = {"result": HELLO if method == "initialize" else {"tools": logic.TOOLS}}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
