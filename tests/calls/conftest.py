"""A workspace with `lab`, which is sealed and private, and `web`, which is open."""

import json
from contextlib import AsyncExitStack

import pytest

from porthole.workspace.workspace import Workspace
from tests.support.workspaces import make_config, python_server


@pytest.fixture
async def opened(tmp_path):
    async with AsyncExitStack() as stack:

        def open_one(*more, lab=None, web=None, **fields):
            servers = []
            for name, settings in (
                ("lab", {"network": "sealed", "to_model": "ask", **(lab or {})}),
                ("web", web or {}),
            ):
                (tmp_path / name).mkdir(exist_ok=True)
                servers.append(
                    python_server(name, "laboratory.py", str(tmp_path / name), **settings)
                )
            workspace = Workspace(make_config(*servers, *more, **fields))
            stack.push_async_exit(workspace)
            return workspace

        yield open_one


@pytest.fixture
def runs(tmp_path):
    """The calls that reached a server."""

    def read(server="web"):
        path = tmp_path / server / "runs.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    return read


@pytest.fixture
def serve(tmp_path):
    """Give a server a file: a result for its tool `stored`, or `tools` for more definitions."""

    def write(name, value, server="lab"):
        (tmp_path / server).mkdir(exist_ok=True)
        (tmp_path / server / f"{name}.json").write_text(json.dumps(value))

    return write
