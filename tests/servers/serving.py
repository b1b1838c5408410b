"""The loop of a standard-library server that sends nothing but one reply to each request."""

import json
import sys


def serve(answer):
    """`answer(method, params)` gives a result. An unknown method raises NotImplementedError."""
    for line in sys.stdin:
        message = json.loads(line)
        if "id" in message and "method" in message:
            try:
                reply = {"result": answer(message["method"], message.get("params") or {})}
            except Exception as error:
                code = -32601 if isinstance(error, NotImplementedError) else -32000
                reply = {"error": {"code": code, "message": str(error)}}
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
