"""Write docs/commands.md from the options and keys: python -m tests.docs.reference"""

from pathlib import Path

from textual.keys import format_key

from porthole.cli.options import COMMANDS
from porthole.ui.keys import by_action, declared_bindings

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
OPENING = """\
# Commands and keys

`porthole` alone opens [the screen](screen.md). So do `porthole URL` and
`porthole [--network MODE] -- CMD...`, on that one server. `--config FILE` goes before any command,
and every command takes `--json`. [Scripts](scripts.md) has the exit status and the JSON shapes.
The screen's [keys](#keys) are at the end.
"""
SPELLED_OUT = {"enter", "escape", "delete", "pageup", "pagedown"}
KEYS = """
## Keys

An action's name starts with the part of the screen that has it. Use the name to
[change its keys](screen.md#keys).

| action | keys | what it does |
|---|---|---|
"""


def row(names, settings):
    shown = settings.get("metavar", "")
    if settings.get("nargs") in ("*", "+"):
        shown += "..."
    if names[0].startswith("-"):
        shown = f"{names[0]} {shown}".strip()
    elif settings.get("nargs") in ("?", "*"):
        shown = f"[{shown}]"
    return f"| `{shown}` | {settings['help']} |\n"


def key_row(action, bindings):
    keys = dict.fromkeys(binding.key for binding in bindings)
    shown = " ".join(f"`{key if key in SPELLED_OUT else format_key(key)}`" for key in keys)
    name, tooltip = bindings[0].description.rstrip("…"), bindings[0].tooltip
    return f"| `{action}` | {shown} | {name}: {tooltip[:1].lower()}{tooltip[1:]} |\n"


def reference():
    text = OPENING
    for name, command in COMMANDS.items():
        text += f"\n## {name}\n\n{command.summary[0].upper()}{command.summary[1:]}.\n"
        if command.options:
            text += "\n| argument | meaning |\n|---|---|\n"
            text += "".join(row(*option) for option in command.options)
    actions = sorted(by_action(declared_bindings()).items())
    return text + KEYS + "".join(key_row(*action) for action in actions)


if __name__ == "__main__":
    PAGE.write_text(reference())
