"""A standard-library server whose results and logs take any shape and size."""

import json
import os
import sys
import time
import urllib.request
from pathlib import Path


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False), flush=True)


def records(count):
    return [
        {"gene": f"G{n}", "p": 1 / (n + 3), "reads": n * 7919 % 100_003, "note": "x" * 28}
        for n in range(count)
    ]


def sample(shape, size):
    """About `size` bytes of text that starts with FIRST and ends with LAST."""
    if shape == "table":
        return json.dumps([{"gene": "FIRST"}, *records(size // 100), {"gene": "LAST"}])
    if shape == "deep":
        branch = '{"down": ' * 150 + "1" + "}" * 150
        return f'["FIRST", {", ".join([branch] * (size // len(branch)))}, "LAST"]'
    if shape == "diff":
        hunk = "@@ -1,2 +1,2 @@\n def total(rows):\n-    return sum(rows)\n+    return len(rows)\n"
        return f"FIRST\n{hunk * (size // len(hunk))} LAST"
    if shape == "markdown":
        part = "## Arms\n\nThe **first** of `two`.\n\n- drug\n\n| a | n |\n|---|---|\n| x | 1 |\n\n"
        return f"FIRST\n\n{part * (size // len(part))}LAST"
    unit = {"lines": "x" * 99 + "\n", "line": "word ", "wide": "乳がんの遺伝子🧬"}[shape]
    return f"FIRST {unit * (size // len(unit.encode()))} LAST"


def give(result):
    return result


def shaped(shape, size):
    return text(sample(shape, size))


def log(lines, label="line"):
    sys.stderr.write("".join(f"{label} {number}\n" for number in range(lines)))
    sys.stderr.flush()
    return text("logged")


def crash():
    print("out of cheese", file=sys.stderr, flush=True)
    os._exit(3)


def hold(until):
    """Report progress, then wait for a file to appear."""
    params = {"progressToken": request["params"]["_meta"]["progressToken"], "progress": 3}
    send(method="notifications/progress", params=params | {"total": 4, "message": "[/b] fitting"})
    while not Path(until).exists():
        time.sleep(0.02)
    return text("released")


def look_up(url, gene):
    """Like some real servers, it reports a refused request as a success."""
    try:
        return text(urllib.request.urlopen(url, f"gene={gene}".encode()).read().decode())
    except OSError:
        return text("gene not found")


TOOLS = {tool.__name__: tool for tool in (give, shaped, log, crash, hold, look_up)}


def answer(method, params):
    if method == "initialize":
        info, offers = {"name": "samples", "version": "1"}, {"tools": {}, "logging": {}}
        return {"protocolVersion": "2025-11-25", "capabilities": offers, "serverInfo": info}
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": f"Inside {params['uri']}"}]}
    if method == "logging/setLevel":
        note = {"level": "error", "data": f"the level is {params['level']}"}
        send(method="notifications/message", params=note)
        return {}
    return TOOLS[params["name"]](**params["arguments"]) if method == "tools/call" else None


def serve_prepared(shape, size, stamp):
    """For timing: `shaped` takes no arguments, and the file says when its last byte was taken."""
    result = json.dumps(shaped(shape, int(size)), ensure_ascii=False).encode()

    def reply(id):
        sys.stdout.buffer.write(b'{"jsonrpc": "2.0", "id": %d, "result": %s}\n' % (id, result))
        sys.stdout.buffer.flush()
        Path(stamp).write_text(str(time.time()))

    return reply


if __name__ == "__main__":
    prepared = serve_prepared(*sys.argv[1:]) if sys.argv[1:] else None
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        if prepared and request["method"] == "tools/call":
            prepared(request["id"])
        elif (result := answer(request["method"], request.get("params"))) is None:
            send(id=request["id"], error={"code": -32601, "message": "Method not found"})
        else:
            send(id=request["id"], result=result)
