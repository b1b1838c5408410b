"""Import the parts of the MCP SDK that a connection needs, and nothing more, off the event loop.

`import mcp` loads the server framework, the HTTP stack and three sets of pydantic models. The
dispatcher and the transports need little of that, so the three packages that re-export everything
are registered without running their `__init__`. It runs when one of its names is first used.
Any SDK module can be imported afterwards, but for `mcp.client.session_group`: use `mcp`'s name.
"""

import asyncio
import importlib
import importlib.util
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

from porthole import garbage

# How long the import waits for servers that are being spawned. It would slow them down.
_SPAWN_PATIENCE = 0.25
_SLOW_START = 0.15
_VALIDATOR = "porthole.schema.validator"
# The dispatcher's modules import these models, but use them only for the SDK's typed sessions.
# Each is an empty class there until `mcp_types` is loaded whole.
_UNUSED_MODELS = {
    "CallToolResult": "mcp.shared._otel",
    "ElicitRequestURLParams": "mcp.shared.exceptions",
}

_lock = threading.RLock()
_loaded: set[str] = set()
_spawns: set[asyncio.Future[None]] = set()


@contextmanager
def spawning() -> Iterator[None]:
    """Hold the import back while a server's process is created."""
    spawn = asyncio.get_running_loop().create_future()
    _spawns.add(spawn)
    try:
        yield
    finally:
        _spawns.remove(spawn)
        spawn.set_result(None)


def load_during_spawn(*modules: str) -> None:
    """Begin the import while a lone server's process comes up. Several need both cores."""

    def begin() -> None:
        if len(_spawns) == 1 and not _loaded.issuperset(modules):
            # An error is raised again by `load`.
            loading = loop.run_in_executor(None, _import, modules)
            loading.add_done_callback(lambda done: done.cancelled() or done.exception())

    loop = asyncio.get_running_loop()
    loop.call_soon(begin)


async def load(*modules: str) -> None:
    """Import these modules of `porthole.connections`, which import the SDK."""
    if _loaded.issuperset(modules):
        return
    # Servers that were started in the same breath get to their own spawn first.
    await asyncio.sleep(0)
    if _spawns:
        await asyncio.wait(_spawns, timeout=_SPAWN_PATIENCE)
    await asyncio.to_thread(_import, modules)


async def use_wait() -> None:
    """While a slow server starts, import the validator that its first call is going to need."""

    def import_validator() -> None:
        with importing():
            importlib.import_module(_VALIDATOR)

    await asyncio.sleep(_SLOW_START)
    if _VALIDATOR not in sys.modules:
        await asyncio.to_thread(import_validator)


def _import(modules: tuple[str, ...]) -> None:
    import logging

    with importing():
        if not _loaded:
            # Failures reach the user as errors. The SDK's tracebacks must not reach the terminal.
            logging.getLogger("mcp").addHandler(logging.NullHandler())
            _postpone("mcp")
            _postpone("mcp.client")
            importlib.import_module("anyio._backends._asyncio")
            _import_dispatcher()
        for module in modules:
            importlib.import_module(f"porthole.connections.{module}")
        _loaded.update(modules)


@contextmanager
def importing() -> Iterator[None]:
    """Wrap a heavy import on a thread. Two at once can meet each other's half-imported modules."""
    with _lock, garbage.paused():
        yield


def _import_dispatcher() -> None:
    """Import the dispatcher with the JSON-RPC models alone, and none of MCP's own."""

    def bind_models() -> None:
        for name, module in _UNUSED_MODELS.items():
            setattr(sys.modules[module], name, getattr(package, name))

    if not (package := _postpone("mcp_types", then=bind_models)):
        return
    with _without_plugins():
        jsonrpc = importlib.import_module("mcp_types.jsonrpc")
    lent = {name: getattr(jsonrpc, name) for name in jsonrpc.__all__} | {"ProgressToken": str | int}
    lent |= {name: type(name, (), {}) for name in _UNUSED_MODELS}
    vars(package).update(lent)
    try:
        importlib.import_module("mcp.shared.jsonrpc_dispatcher")
    finally:
        for name in lent:
            del vars(package)[name]


@contextmanager
def _without_plugins() -> Iterator[None]:
    """Keep pydantic from looking through every installed package for plugins, during the block."""
    loader = ModuleType("pydantic.plugin._loader")
    vars(loader)["get_plugins"] = tuple
    is_ours = sys.modules.setdefault(loader.__name__, loader) is loader
    try:
        yield
    finally:
        if is_ours:
            del sys.modules[loader.__name__]


def _postpone(name: str, then: Callable[[], None] = lambda: None) -> ModuleType | None:
    """Register a package that is not loaded yet. Its `__init__` runs when it is first needed."""
    if name in sys.modules:
        return None
    spec = importlib.util.find_spec(name)
    assert spec and spec.loader
    loader, package = spec.loader, importlib.util.module_from_spec(spec)
    begun = False

    def complete(attribute: str) -> Any:
        nonlocal begun
        with _lock:
            if not begun:
                begun = True
                loader.exec_module(package)
                then()
        with suppress(KeyError):
            return vars(package)[attribute]
        raise AttributeError(f"module {name!r} has no attribute {attribute!r}")

    vars(package)["__getattr__"] = complete
    parent, _, child = name.rpartition(".")
    if sys.modules.setdefault(name, package) is package and parent:
        setattr(sys.modules[parent], child, package)
    return package
