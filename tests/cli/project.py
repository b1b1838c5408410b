"""An author's project in the working folder: the notes server, and the module that it imports."""

import json
import shutil
import sys
from pathlib import Path

# Python would take an old logic.pyc for a file of the same size and second.
COMMAND = [sys.executable, "-B", "notes.py"]
NUMBERS = {"a": {"type": "integer"}, "b": {"type": "integer"}}


def save(body="return {'sum': a + b}", properties=NUMBERS, *, top="", read_only=True, **tool):
    """Write the project, with one tool, `add(a, b)`."""
    if not Path("notes.py").exists():
        shutil.copy(Path(__file__).with_name("notes.py"), "notes.py")
    tool = {
        "name": "add",
        "description": "Add two numbers.",
        "inputSchema": {"type": "object", "properties": properties, "required": ["a"]},
        "annotations": {"readOnlyHint": read_only},
        **tool,
    }
    Path("logic.py").write_text(
        f"import os, sys, time\n{top}\nTOOLS = [{tool!r}]\ndef add(a, b=0):\n    {body}\n"
    )


def entry(more=""):
    place = json.dumps(str(Path.cwd()))
    return f"[servers.notes]\ncommand = {json.dumps(COMMAND)}\ncwd = {place}\n{more}\n"
