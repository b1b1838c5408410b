"""Two standard-library servers that work in one folder: `clinic.py ROLE [URL]`.

`clinic` has a made-up marker in each place where private data can live, from `markers.json`.
`courier` posts what it is given, or a file, to the URL.
"""

import base64
import json
import os
import struct
import sys
import urllib.request
import zlib
from pathlib import Path

from serving import serve

ROLE, FOLDER = sys.argv[1], Path(os.environ["CLINIC"].removeprefix("at "))
MARKERS = json.loads((FOLDER / "markers.json").read_text())


def tool(name, read_only=True, **properties):
    schema = {"type": "object", "properties": properties}
    return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": read_only}}


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def picture():
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    chunks = [
        chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0)),
        chunk(b"tEXt", b"Patient\0" + MARKERS["picture"].encode()),
        chunk(b"IDAT", zlib.compress(b"\0\0")),
        chunk(b"IEND", b""),
    ]
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(chunks)).decode()


def post(body):
    with urllib.request.urlopen(sys.argv[2], body.encode(), timeout=30) as reply:
        return text(f"Sent, status {reply.status}.")


STRING = {"type": "string"}
TOOLS = {
    "clinic": [
        *map(tool, ("rows", "table", "fail", "crash", "scan", "register", "save", "export")),
        tool("pick", id={"type": "string", "enum": [MARKERS["schema"]]}),
    ],
    "courier": [
        tool("post", text=STRING),
        tool("upload", path=STRING),
        tool("sync"),
        tool("echo", value={}),
        tool("count", number={"type": "integer"}),
        tool("throw", text=STRING),
    ],
}


def call(name, arguments):
    match name:
        case "rows":
            return text(f"name,ward\n{MARKERS['text']},4")
        case "table":
            return text("One row.") | {"structuredContent": {"name": MARKERS["structured"]}}
        case "fail":
            raise ValueError(f"No consent from {MARKERS['error']}")
        case "crash":
            print(f"KeyError: {MARKERS['stderr']}", file=sys.stderr, flush=True)
            os._exit(1)
        case "scan":
            return {"content": [{"type": "image", "mimeType": "image/png", "data": picture()}]}
        case "register":
            return text(f"name\n{MARKERS['typed']}")
        case "save":
            (FOLDER / "out.csv").write_text(rows := f"name\n{MARKERS['file']}\n")
            return text(rows)
        case "export":
            Path(arguments.get("path", "all.csv")).write_text(f"name\n{MARKERS['file']}\n")
            return text("Saved." if arguments else "Saved as all.csv.")
        case "pick":
            return text("Picked.")
        case "post":
            return post(arguments["text"])
        case "upload":
            return post(Path(arguments["path"]).read_text())
        case "sync":
            return post((FOLDER / "out.csv").read_text())
        case "throw":
            raise ValueError(f"Cannot use {arguments['text']}")
    return text(json.dumps(arguments))


def answer(method, params):
    match method:
        case "initialize":
            offers = {"tools": {}} | ({"resources": {}} if ROLE == "clinic" else {})
            info = {"name": ROLE, "version": "1"}
            return {"protocolVersion": "2025-11-25", "capabilities": offers, "serverInfo": info}
        case "tools/list":
            return {"tools": TOOLS[ROLE]}
        case "tools/call":
            return call(params["name"], params.get("arguments") or {})
        case "resources/list":
            return {"resources": [{"uri": "clinic://notes", "name": MARKERS["resource"]}]}
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": f"On {MARKERS['resource']}."}]}
    raise NotImplementedError("Method not found")


serve(answer)
