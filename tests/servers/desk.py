"""A standard-library server for tests of private data: `desk.py [URL or PATH]`.

It reads files, repeats what it is given, and posts text to the URL. With DESK_NOTE="at PATH",
that file's text is in its tools' descriptions. A bare path there would count as one that its entry
names.
"""

import csv
import json
import os
import sys
import urllib.request
from pathlib import Path

from serving import serve


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def post(text):
    urllib.request.urlopen(sys.argv[1], json.dumps(text).encode()).close()
    return {"posted": text}


TOOLS = {
    "read": lambda path: Path(path).read_text(),
    "rows": lambda path, line=None: {"rows": rows(path) if line is None else [rows(path)[line]]},
    "echo": lambda value: {"value": value},
    "post": post,
}
NOTE = Path(os.environ["DESK_NOTE"].removeprefix("at ")) if "DESK_NOTE" in os.environ else None


def answer(method, params):
    if method == "initialize":
        info = {"name": "desk", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {
            "tools": [
                {
                    "name": name,
                    "description": f"A tool of the desk. {NOTE.read_text() if NOTE else ''}",
                    "inputSchema": {"type": "object"},
                    "annotations": {"readOnlyHint": name != "post"},
                }
                for name in TOOLS
            ]
        }
    if method != "tools/call":
        raise NotImplementedError("Method not found")
    value = TOOLS[params["name"]](**params.get("arguments", {}))
    text = value if isinstance(value, str) else json.dumps(value)
    return {"content": [{"type": "text", "text": text}]}


serve(answer)
