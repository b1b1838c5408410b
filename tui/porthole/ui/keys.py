"""Declare actions that users can rebind, and look up their keys."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from textual.app import App
from textual.binding import Binding
from textual.dom import DOMNode

from porthole.ui.textual_internals import bindings_of


def spell_key(app: App[Any], binding: Binding) -> str:
    """A key as a sentence names it: ctrl+j, where the footer has ^j."""
    shown = app.get_key_display(binding)
    return shown.replace("^", "ctrl+") if "ctrl" in binding.key else shown


def key_for(node: DOMNode, action_id: str) -> str:
    """The first key of an action of this node or one around it, or "" if there is none."""
    for owner in node.ancestors_with_self:
        for binding in bindings_of(owner):
            if binding.id == action_id:
                return spell_key(node.app, binding)
    return ""


def short_key(node: DOMNode, action_id: str) -> str:
    """The same key as a button shows it: ^j."""
    return key_for(node, action_id).replace("ctrl+", "^")


def action(
    action_id: str, keys: str, run: str, name: str, tooltip: str, footer: bool = False
) -> Binding:
    """A binding that users can rebind, and that the help and the palette list."""
    return Binding(keys, run, name, show=footer, tooltip=tooltip, id=action_id)


def urgent(binding: Binding) -> Binding:
    """The same binding, but working over dialogs too."""
    return replace(binding, priority=True)


def by_action(bindings: Iterable[Binding]) -> dict[str, list[Binding]]:
    """The bindings that have an id and a name. Each key of an action is a binding of its own."""
    found: dict[str, list[Binding]] = {}
    for binding in bindings:
        if binding.id and binding.description:
            found.setdefault(binding.id, []).append(binding)
    return found


# They act on the chosen server, in the catalog and on its page.
SERVER_KEYS = [
    action("server.start", "R", "screen.start", "Start", "Start the chosen server", True),
    action("server.trust", "T", "screen.trust", "Trust…", "Review the folder's files", True),
    action("server.restart", "R", "screen.restart", "Restart", "Restart the chosen server"),
    action("server.stop", "S", "screen.stop", "Stop", "Stop the chosen server"),
    action("server.sign-in", "i", "screen.sign_in", "Sign in…", "Sign in to it with OAuth"),
    action("server.remove", "delete", "screen.remove", "Remove…", "Take it out of the file"),
]


def declared_bindings() -> Iterator[Binding]:
    """The bindings of every widget and dialog, in use or not. This imports the whole screen."""
    import pkgutil

    for module in pkgutil.walk_packages([str(Path(__file__).parent)], "porthole.ui."):
        for value in vars(import_module(module.name)).values():
            if isinstance(value, type) and issubclass(value, DOMNode):
                yield from Binding.make_bindings(value.BINDINGS)


def unknown_actions(action_ids: Iterable[str]) -> list[str]:
    return sorted(set(action_ids) - {binding.id for binding in declared_bindings()})
