"""A failure leads with its message and the author's own line. The tracebacks are real ones."""

import random
import shutil
import subprocess
import sys

import pytest

from porthole.connections.logs import _unpadded
from porthole.connections.tracebacks import cause_of, condensed

RICH = """
import logging, rich.console, rich.logging
console = rich.console.Console(stderr=True, width=400)
logging.basicConfig(handlers=[rich.logging.RichHandler(console=console, rich_tracebacks=True)])
"""
LOOKUP = "def price(item):\n    return {}[item]  # here\n"
PYTHON = {
    "plain": (f"{LOOKUP}price('lamp')", "KeyError: 'lamp'"),
    "syntax": ("x = 1\ndef broken(:  # here", "SyntaxError: invalid syntax"),
    "in a library": ("import json\njson.loads('{')  # here", "JSONDecodeError: Expecting"),
    "no message": ("class Sold(Exception): ...\nraise Sold  # here", "Sold"),
    "raised anew": (
        f"{LOOKUP.replace('  # here', '')}try: price(1)\nexcept KeyError:\n"
        "    raise ValueError('no price')  # here",
        "ValueError: no price",
    ),
    "wrapped by a library": (
        f"import sys\nsys.path[:0] = ['site-packages']\nimport sdk\n{LOOKUP}sdk.serve(price)",
        "KeyError: 'lamp'",
    ),
    "in a group": (
        f"import asyncio\n{LOOKUP}async def one(): price('lamp')\nasync def main():\n"
        "    async with asyncio.TaskGroup() as group: group.create_task(one())\n"
        "asyncio.run(main())",
        "KeyError: 'lamp'",
    ),
    "drawn by Rich": (
        f"{RICH}{LOOKUP}try: price('lamp')\nexcept KeyError: logging.exception('failed')",
        "KeyError: 'lamp'",
    ),
}
SDK = """import traceback
def serve(tool):
    try:
        try: tool('lamp')
        except Exception as error: raise RuntimeError('Error executing tool') from error
    except RuntimeError: traceback.print_exc()
"""
NODE = {
    "syntax": ("const a = 1;\nconst s = {a: 1 b: 2}; // here", "SyntaxError: Unexpected"),
    "uncaught": ("const f = (o) =>\n  o.a.b; // here\nf({})", "TypeError: Cannot read"),
    "logged": (
        "try {\n  new URL('x') // here\n} catch (e) { console.error('Fatal error:', e) }",
        "TypeError",
    ),
}


def check(tmp_path, program, name, source, message):
    (path := tmp_path / name).write_text(source)
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "sdk.py").write_text(SDK)
    said = subprocess.run([program, path], capture_output=True, text=True, cwd=tmp_path).stderr
    logged = "\n".join(map(_unpadded, said.split("\n")))
    short = "\n".join(condensed(logged))
    number, code = next(x for x in enumerate(source.split("\n"), 1) if "here" in x[1])
    for text in (said, short):
        cause = cause_of(text)
        assert cause.message.startswith(message), text
        assert (cause.path, cause.line) == (str(path), number), text
        assert cause.code == code.strip() or (program == "node" and not cause.code)
    assert not any(noise in short for noise in ("site-packages", "/lib/python", "node:int", "─"))


@pytest.mark.parametrize("case", PYTHON)
def test_python(tmp_path, case):
    check(tmp_path, sys.executable, "my server.py", *PYTHON[case])


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@pytest.mark.parametrize("case", NODE)
def test_node(tmp_path, case):
    check(tmp_path, "node", "my server.mjs", *NODE[case])


@pytest.mark.parametrize(
    "said",
    [
        "Error: Transform failed with 1 error:\n/app/s.ts:2:21: ERROR: ',' expected\n"
        "    at fail (/app/node_modules/esbuild/lib/main.js:1752:15)",
        "/app/s.ts(2,21): error ',' expected",
        "/app/s.ts:2:21 - error ',' expected",
    ],
)
def test_a_typescript_compiler_names_its_own_place(said):
    assert str(cause_of(said)) == "',' expected, at /app/s.ts:2"


def test_an_installed_server_keeps_its_frames_and_blames_no_line():
    said = '  File "/v/site-packages/a.py", line 3, in f\n    g()\nImportError: no g'
    assert str(cause_of(said)) == "ImportError: no g"
    assert condensed(said) == said.split("\n")


def test_other_output_has_no_cause_and_stays_as_it_is():
    said = ["Error: retrying", "  | a | table |", "│ a banner │", "listening at 10:30:00"]
    assert cause_of("\n".join(said)) is None
    assert condensed("\n".join(said)) == said


def test_any_mixture_of_lines_can_be_read():
    parts = ['  File "/a.py", line 1', "│ /a.py:2 in f", "│ ❱", "  at f (/a.js:1:2)", "/a.js:1"]
    parts += ["KeyError: 1", "[cause]: Error: x", "", "    code", "/a.js:" + "9" * 5000]
    chance = random.Random(0)
    for _ in range(300):
        said = "\n".join(chance.choices(parts, k=8))
        assert len(condensed(said)) <= 8
        assert (cause := cause_of(said)) is None or cause.message in said
