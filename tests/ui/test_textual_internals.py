"""What the screen takes from the private side of Textual and Rich is there, and in one module."""

import ast
import inspect
from pathlib import Path

import pytest
from rich.console import Console
from textual.app import App
from textual.drivers import linux_driver
from textual.screen import Screen
from textual.widget import Widget

from porthole.ui import textual_internals

UI = Path(textual_internals.__file__).parent
# Each private name that is used, with its owner and, for a method, its parameters.
USED = {
    "_batch_count": (App, None),
    "_bindings": (Widget, None),
    "_build_driver": (App, "self headless inline mouse size"),
    "_color_system": (Console, None),
    "_component_styles": (Widget, None),
    "_disable_tooltips": (App, None),
    "_dispatch_message": (Widget, "self message"),
    "_extend_compose": (Screen, "self widgets"),
    "_focus_sort_key": (Widget, None),
    "_handle_exception": (App, "self error"),
    "_is_mounted": (App, None),
    "_keymap": (App, None),
    "_notifications": (App, None),
    "_register_child": (App, "self parent child before after"),
    "_registry": (App, None),
    "_return_code": (App, None),
    "_unnotify": (App, "self notification refresh"),
}


def private_names(path):
    """Those that it reads from other objects, and those that its derived classes define or use."""
    tree = ast.parse(path.read_text())
    classes = (n for n in ast.walk(tree) if isinstance(n, ast.ClassDef))
    plain = [c for c in classes if not c.bases and path.stem != "textual_internals"]
    own = {inner for each in plain for inner in ast.walk(each)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and (
            node not in own or ast.unparse(node.value) != "self"
        ):
            yield node.attr
        elif isinstance(node, ast.ClassDef) and node not in own:
            yield from (getattr(inner, "name", "") for inner in node.body)


@pytest.mark.parametrize("name", USED)
async def test_a_private_name_is_where_it_was(name):
    owner, parameters = USED[name]
    assert name in {*dir(owner), *vars(owner())}
    if parameters:
        assert list(inspect.signature(getattr(owner, name)).parameters) == parameters.split()


def test_the_driver_still_reads_and_writes_through_what_is_replaced():
    source = inspect.getsource(linux_driver.LinuxDriver)
    assert 'getincrementaldecoder("utf-8")().decode' in source
    assert "WriterThread(self._file)" in source


async def test_no_other_module_uses_or_overrides_a_private_name():
    theirs = {name for kind in (App, Screen) for name in (*dir(kind), *vars(kind()))}
    theirs = {name for name in theirs if name.startswith("_") and not name.endswith("__")}
    theirs.add("_color_system")
    for path in UI.rglob("*.py"):
        used = theirs.intersection(private_names(path))
        assert used == (set(USED) if path.stem == "textual_internals" else set()), path


@pytest.mark.parametrize(
    ("typed", "keys"),
    [
        ("\x1b/a\x1b[A", ["escape", "slash", "a", "up"]),
        ("\x1br\x1b[A", ["alt+r", "up"]),
        ("\x1bb\x1bOP", ["ctrl+left", "f1"]),
        ("\x1b[1092::97;5u", ["ctrl+a"]),
    ],
)
def test_keys_that_arrive_together_stay_the_keys_that_were_pressed(typed, keys):
    assert [event.key for event in textual_internals._Parser().feed(typed)] == keys
