"""Imports modules, finds their public functions and gives each a name of its own.

Without `__all__`, these are the functions that a module defines, and those that a package imports
from its own submodules. When two modules use one name, both get a prefix: `lab_io_load`. A module
that will not import is reported, and the others are served.
"""

import importlib
import importlib.util
import inspect
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, count
from pathlib import Path
from types import ModuleType
from typing import Any

from porthole_module.errors import describe_error
from porthole_module.signatures import FunctionTool, UndescribableError

Report = Callable[[str], None]
# Added to the name of a file that must not replace a loaded module.
_ALIAS = "__local"


def collect_tools(targets: list[str], report: Report) -> dict[str, FunctionTool]:
    """The tools of every module that imports, by name. What is left out is reported."""
    sys.path.insert(0, str(Path.cwd()))
    found: dict[tuple[str, int], tuple[str, FunctionTool]] = {}
    for target in dict.fromkeys(targets):
        try:
            module = _import(target)
            functions = list(_public_functions(module, report))
        except BaseException as error:
            report(f"Cannot import {target}: {describe_error(error)}")
            if isinstance(error, ModuleNotFoundError):
                report(f"  Modules are looked for in {Path.cwd()} and in {sys.prefix}.")
            continue
        if not functions:
            report(f"{target} has no public functions. To serve imported ones, set __all__.")
        label = module.__name__.partition(_ALIAS)[0]
        for name, function in functions:
            if tool := _describe(f"{label}.{name}", function, report):
                found.setdefault((name, id(function)), (label, tool))

    uses = Counter(name for name, _ in found)
    tools = {name: tool for (name, _), (_, tool) in found.items() if uses[name] == 1}
    for (name, _), (module_name, tool) in found.items():
        if uses[name] > 1:
            unique = _unused(f"{module_name}_{name}".replace(".", "_"), tools.__contains__)
            tools[unique] = tool
            report(f"Serving {module_name}.{name} as {unique}: another module has that name too.")
    return tools


def _describe(label: str, function: Callable[..., object], report: Report) -> FunctionTool | None:
    try:
        tool = FunctionTool(function)
    except Exception as error:
        reason = error if isinstance(error, UndescribableError) else describe_error(error)
        report(f"Skipped {label}: {reason}")
        return None
    for reason in tool.left_out:
        report(f"Serving {label} without an option: {reason}")
    return tool


def _unused(name: str, taken: Callable[[str], bool]) -> str:
    candidates = chain([name], (f"{name}_{number}" for number in count(2)))
    return next(candidate for candidate in candidates if not taken(candidate))


def _import(target: str) -> ModuleType:
    path = Path(os.path.expanduser(target))
    if path.suffix == ".py" or path.name != target:
        return _import_path(path.resolve())
    # By name, a local statistics.py would lose to the library module that is already loaded.
    local = Path(f"{target}.py")
    if target.isidentifier() and local.is_file():
        return _import_path(local.resolve())
    return importlib.import_module(target)


def _import_path(path: Path) -> ModuleType:
    if path.name == "__init__.py":
        path = path.parent
    file = path / "__init__.py" if path.is_dir() else path
    if not file.is_file():
        raise FileNotFoundError(f"there is no file {file}")
    # A file in a package goes by its full name, so that its relative imports work.
    root, parts = path.parent, [path.stem]
    while root != root.parent and (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    sys.path.insert(0, str(root))
    if len(parts) > 1:
        return importlib.import_module(".".join(parts))

    loaded = sys.modules.get(path.stem)
    if loaded and getattr(loaded, "__file__", None) == str(file):
        return loaded
    name = _unused(path.stem + _ALIAS, sys.modules.__contains__) if loaded else path.stem
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} is not a .py file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _public_functions(module: ModuleType, report: Report) -> Iterator[tuple[str, Any]]:
    listed = getattr(module, "__all__", None)
    public = [name for name in vars(module) if not name.startswith("_")]
    for name in public if listed is None else listed:
        try:
            value = getattr(module, name)
            if not callable(value) or inspect.isclass(value):
                continue
            # A package's own functions include those that it gathers from its submodules.
            own = f"{getattr(value, '__module__', '')}.".startswith(f"{module.__name__}.")
            if listed is not None or (own and inspect.isroutine(inspect.unwrap(value))):
                yield name, value
        except Exception as error:
            report(f"Skipped {module.__name__}.{name}: {describe_error(error)}")
