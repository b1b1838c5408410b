"""Read the values of one TOML table, and name the key of any that is wrong."""

import re
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

Reader = Callable[[Any], Any]
T = TypeVar("T")


class BadValue(Exception):
    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


def normal_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def plain_key(key: Any) -> str:
    """The same for mcpServers, mcp_servers and MCP-Servers, as other programs' files have them."""
    return re.sub(r"[\s_-]", "", str(key).lower())


def plain_keys(table: Any) -> dict[str, Any]:
    """The table under its plain keys, or an empty one if it is none."""
    return {plain_key(key): it for key, it in table.items()} if isinstance(table, dict) else {}


def section(table: Any, key: str) -> dict[Any, Any]:
    """The table under a plain key, or an empty one."""
    items = table.items() if isinstance(table, dict) else ()
    found = (value for name, value in items if plain_key(name) == key)
    return next((value for value in found if isinstance(value, dict)), {})


def read_table(table: Any, readers: Mapping[str, Reader]) -> dict[str, Any]:
    """An unknown key is an error: a misspelt `network` must not leave a server unconfined."""
    if not isinstance(table, dict):
        raise BadValue("it must be a table")
    values = {}
    for key, value in table.items():
        name = normal_key(key)
        if name not in readers:
            from difflib import get_close_matches

            close = get_close_matches(name, list(readers), 1)
            advice = f'Did you mean "{close[0]}"?' if close else f"Use: {', '.join(readers)}."
            raise BadValue(f'"{key}" is not a setting. {advice}', key)
        if name in values:
            raise BadValue(f'"{name}" is set twice.', key)
        try:
            values[name] = readers[name](value)
        except BadValue as error:
            message = str(error) if error.key else f'"{key}" must be {error}.'
            raise BadValue(message, error.key or key) from None
    return values


def text(value: Any) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise BadValue("text in quotes")
    return value


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise BadValue("true or false, without quotes")
    return value


def seconds(value: Any) -> float:
    if type(value) not in (int, float) or not value > 0:
        raise BadValue("a number of seconds above 0")
    return float(value)


def whole_number(value: Any) -> int:
    if type(value) is not int or value < 1:
        raise BadValue("a whole number above 0")
    return value


def _word(value: Any) -> str:
    """Numbers and booleans are welcome where a program will read them as text."""
    return str(value).lower() if type(value) in (bool, int, float) else text(value)


def texts(value: Any) -> list[str]:
    """A lone text is one item: it is never split."""
    try:
        return [_word(item) for item in value] if isinstance(value, list) else [text(value)]
    except BadValue:
        raise BadValue('a list of texts, such as ["a", "b"]') from None


def text_table(value: Any) -> dict[str, str]:
    try:
        return {text(key): _word(item) for key, item in value.items()}
    except (BadValue, AttributeError):
        raise BadValue('a table of texts, such as { NAME = "value" }') from None


def one_of(*choices: str) -> Reader:
    def read(value: Any) -> str:
        if isinstance(value, str) and value.strip().lower() in choices:
            return value.strip().lower()
        raise BadValue(" or ".join(f'"{choice}"' for choice in choices))

    return read


_BY_TYPE: dict[object, Reader] = {str: text, bool: switch, int: whole_number, float: seconds}
_BY_TYPE |= {list: texts, tuple: lambda value: tuple(texts(value)), dict: text_table}


def keys_of(settings: Any, **special: Reader) -> dict[str, Reader]:
    """A reader for each field that a file may set: the `special` one, or that of its type."""
    types = {each.name: each.type for each in fields(settings) if not each.kw_only}
    return {name: special.get(name) or _reader(kind) for name, kind in types.items()} | special


def reader_of(settings: type[T], **special: Reader) -> Callable[[Any], T]:
    """Reads a table into a class. A field without a default has to be set."""

    def read(table: Any) -> T:
        values = read_table(table, keys_of(settings, **special))
        for each in fields(settings):  # type: ignore[arg-type]
            if each.default is each.default_factory is MISSING and each.name not in values:
                raise BadValue(f'it needs "{each.name}".')
        return settings(**values)

    return read


def _reader(kind: Any) -> Reader:
    if get_origin(kind) is Literal:
        return one_of(*filter(None, get_args(kind)))
    kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
    return _BY_TYPE[get_origin(kind) or kind]
