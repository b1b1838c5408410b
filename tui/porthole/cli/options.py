"""Every command, where its code is, and the words in which that code declares its options."""

from argparse import ArgumentTypeError
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

Option = tuple[tuple[str, ...], dict[str, Any]]
Function = TypeVar("Function")


class Command(NamedTuple):
    # MODULE:FUNCTION in cli/commands/.
    code: str
    summary: str
    # Whether it uses the servers of `porthole up`, when they are running.
    shares_servers: bool = False

    @property
    def function(self) -> Any:
        module, name = self.code.split(":")
        return getattr(import_module(f"porthole.cli.commands.{module}"), name)

    @property
    def options(self) -> tuple[Option, ...]:
        """Reading them imports the command's code."""
        return getattr(self.function, "options", ())


def takes(*options: Option) -> Callable[[Function], Function]:
    """Declare a command's options on its function."""

    def declare(function: Function) -> Function:
        vars(function)["options"] = options
        return function

    return declare


def positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**62:
        raise ArgumentTypeError(f'"{text}" is not a whole number above 0')
    return int(text)


def seconds(text: str) -> float:
    try:
        if 0 < float(text) < 1e9:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f'"{text}" is not a number of seconds above 0')


def moment(text: str) -> float:
    from datetime import datetime

    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise ArgumentTypeError(f'"{text}" is not a date. Write it as 2027-01-31.') from None


def word(name: str, help: str, **settings: Any) -> Option:
    return (name,), {"help": help, "metavar": name.upper(), **settings}


def value(flag: str, metavar: str, help: str, **settings: Any) -> Option:
    return (flag,), {"help": help, "metavar": metavar, **settings}


def values(flag: str, metavar: str, help: str, **settings: Any) -> Option:
    return value(flag, metavar, f"{help}; may be repeated", action="append", default=[], **settings)


def switch(flag: str, help: str) -> Option:
    return (flag,), {"help": help, "action": "store_true"}


SERVER = word("server", "a configured server")
ANY_SERVER = word("server", "only this server", nargs="?")
TOOL = word("tool", "one of its tools")
ARGUMENTS = [
    word("pairs", "arguments, typed by the schema", nargs="*", default=[], metavar="key=value"),
    value("--args", "JSON", "the arguments as a JSON object; - reads it from standard input"),
    values("--file", "KEY=PATH", "take this argument's value from a text file"),
]
ALLOW_FROM = values(
    "--allow-from", "GLOB", "let values from the private SERVER or SERVER.TOOL go elsewhere"
)
GRANTS = [
    values("--allow", "GLOB", "allow SERVER.TOOL without asking"),
    ALLOW_FROM,
    values("--to-model", "GLOB", "release the results of SERVER or SERVER.TOOL to the model"),
]
PROTOCOL = value(
    "--protocol", "VERSION", "speak this MCP version, such as 2025-06-18, or legacy for any old one"
)
# A command with these takes a URL in place of SERVER, or a program after `--`.
TARGET = [
    value(
        "--network",
        "MODE",
        "confine the program after --: sealed, watched or open",
        choices=("sealed", "watched", "open"),
    ),
    values("--host", "HOST", "watch that program, and let it contact this host"),
    values("--env", "NAME=VALUE", "a variable for that program"),
    values("--header", "NAME:VALUE", "a header for the URL"),
    PROTOCOL,
]
TRACE = [
    switch("--logs", "show the server's log on standard error"),
    switch("--wire", "show every JSON-RPC message on standard error"),
]
LIMIT = value("--limit", "N", "show at most N (default 200)", type=positive, default=200)
SEARCH = value("--search", "WORDS", "only entries with all these words", default="")

COMMANDS = {
    "list": Command("list:list_servers", "show servers and what they offer", True),
    "call": Command("call:call", "call a tool", True),
    "read": Command("call:read", "read a resource", True),
    "prompt": Command("call:prompt", "fill in a prompt", True),
    "run": Command("call:run", "run a saved call, or one from the history, again", True),
    "history": Command("history:history", "show past calls, newest first"),
    "ask": Command("ask:ask", "let Claude drive the tools", True),
    "sessions": Command("conversations:sessions", "show past conversations, newest first"),
    "export": Command("conversations:export", "print a conversation, masked"),
    "replay": Command(
        "conversations:replay", "run a conversation's calls again with no model, and compare", True
    ),
    "private": Command("private:private", "say which files are private, or show what can leave"),
    "explain": Command("explain:explain", "show a call's verdicts, without calling", True),
    "rehearse": Command("explain:rehearse", "show what a call would send, and send nothing", True),
    "ledger": Command("ledger:ledger", "show what left or was stopped, newest first"),
    "forget": Command("history:forget", "erase stored calls and conversations"),
    "serve": Command("serve:serve", "offer all servers as one stdio MCP server, behind the gate"),
    "check": Command("check:check", "diagnose the configuration, confinement and servers"),
    "test": Command("test:test", "run a file of calls, and compare them with their record"),
    "add": Command(
        "configure:add", "add a server: porthole add NAME URL, or porthole add NAME -- CMD..."
    ),
    "remove": Command("configure:remove", "remove a server"),
    "import": Command("configure:import_servers", "add the servers that another MCP client has"),
    "trust": Command(
        "configure:trust", "trust this folder's config.toml and .env, as they are now"
    ),
    "login": Command("login:login", "sign in to a server"),
    "completion": Command(
        "completion:completion", "print the script that turns on shell completion"
    ),
    "up": Command("up:up", "keep servers running in the background", True),
    "status": Command("up:status", "show what runs in the background", True),
    "down": Command("up:down", "stop the background servers", True),
}
# In --help, each job's heading stands above the first of its commands.
JOBS = {
    "list": "Call a server, as in: porthole call mofa data_summary",
    "ask": 'Work with Claude, as in: porthole ask "Which factor tracks survival?"',
    "private": "Keep data private, as in: porthole private data",
    "check": "Develop a server, as in: porthole check -- python server.py",
    "add": "Set up, as in: porthole add notes -- python notes.py",
    "up": "Keep servers running, as in: porthole up",
}
