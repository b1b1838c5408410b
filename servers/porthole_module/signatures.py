"""Describes a function as a tool, and turns a tool's arguments into a call of it.

Finds a parameter's type, from its annotation or else from a Google, NumPy, reST or Epydoc
docstring. Of a union, it keeps the members that JSON can supply. A parameter that JSON cannot
supply is left out if it has a default, and otherwise the function is skipped. A default that is
not JSON, or that equals an environment variable, applies but is not shown in the schema.
"""

import inspect
import json
import operator
import os
import re
import typing
import warnings
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import partial, reduce
from inspect import Parameter
from pathlib import Path, PurePath
from types import GenericAlias, NoneType, SimpleNamespace, UnionType
from typing import Any, Optional, Union, get_args, get_origin, get_type_hints

from docstring_parser import Docstring, DocstringParam, parse
from mcp.server.mcpserver.utilities.func_metadata import UntitledJsonSchema
from pydantic import ConfigDict, Field, TypeAdapter, create_model

from porthole_module.results import encodable

# Modules often import these under `if TYPE_CHECKING`, which leaves them undefined at run time.
_USUAL_IMPORTS = {name: getattr(typing, name) for name in typing.__all__} | {"Path": Path}
_DOCUMENTED: dict[str, type] = {t.__name__: t for t in (str, int, float, bool, list, tuple, dict)}
_DOCUMENTED |= {"string": str, "integer": int, "boolean": bool, "none": NoneType}
_SHORTEST_SECRET = 8


class UndescribableError(Exception):
    """No JSON arguments could call this function."""


def annotated_type(annotation: object, namespace: dict[str, Any]) -> Any:
    """The part of an annotation that JSON can supply: `str` of `str | DataFrame`.

    Raises TypeError, with the reason, when there is no such part.
    """
    holder = SimpleNamespace(__annotations__={"value": annotation})
    try:
        hint = get_type_hints(holder, _USUAL_IMPORTS | namespace, include_extras=True)["value"]
    except Exception as error:
        raise TypeError(f"has an annotation that cannot be resolved ({error})") from None
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    usable = [member for member in members if _has_schema(member)]
    if usable in ([], [NoneType]):
        name = hint.__name__ if isinstance(hint, type) else hint
        raise TypeError(f"has the type {name}, which JSON cannot supply")
    return hint if len(usable) == len(members) else reduce(operator.or_, usable)


def _has_schema(hint: Any) -> bool:
    try:
        # A probe: pydantic's warnings about the type would only repeat our own report.
        with warnings.catch_warnings(action="ignore"):
            TypeAdapter(hint).json_schema()
    except Exception:
        return False
    return True


def documented_type(text: str) -> Any:
    """Read a docstring's plain types, such as `list of str or None`. Anything else is Any."""
    text = re.sub(r",\s*(optional|default).*", "", text.strip().lower())
    members = [_documented_member(part) for part in re.split(r"\s+or\s+|\s*\|\s*", text)]
    return Any if Any in members or members[0] is NoneType else reduce(operator.or_, members)


def _documented_member(text: str) -> Any:
    if match := re.fullmatch(r"list(?: of (\w+?)s?|\[(\w+)\])", text):
        return GenericAlias(list, _DOCUMENTED.get(match[1] or match[2], Any))
    return _DOCUMENTED.get(text, Any)


class FunctionTool:
    """A function with its description and input schema."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._parameters = _parameters(function)
        self.left_out: list[str] = []
        source = inspect.unwrap(function.func if isinstance(function, partial) else function)
        docstring = _docstring(source if isinstance(function, partial) else function)
        self.description = _description(docstring)
        documented = {n.strip(" *\\"): p for p in docstring.params for n in p.arg_name.split(",")}
        namespace = getattr(source, "__globals__", {})
        named = [p for p in self._parameters if p.kind is not p.VAR_KEYWORD]

        fields: dict[str, Any] = {}
        for parameter in named:
            try:
                hint = _type_of(parameter, namespace, documented.get(parameter.name))
            except TypeError as error:
                reason = f"the parameter {parameter.name} {error}"
                if _is_required(parameter):
                    raise UndescribableError(reason) from None
                self.left_out.append(reason)
                continue
            # The prefix keeps names such as `schema` and `_x` clear of pydantic's own.
            field = Field(... if _is_required(parameter) else None, alias=parameter.name)
            fields[f"p_{parameter.name}"] = (hint, field)
        config = ConfigDict(extra="forbid" if named == self._parameters else "allow")
        self._model = create_model("Arguments", __config__=config, **fields)

        self.input_schema = self._model.model_json_schema(schema_generator=UntitledJsonSchema)
        del self.input_schema["title"]
        for parameter in named:
            if (schema := self.input_schema["properties"].get(parameter.name)) is not None:
                schema.pop("default", None)
                schema.update(_shown_default(parameter.default))
                if (entry := documented.get(parameter.name)) and entry.description:
                    schema.setdefault("description", entry.description)
        # One schema that cannot be sent would fail the whole list of tools.
        json.dumps(self.input_schema, allow_nan=False, ensure_ascii=False).encode()

    def bind(self, arguments: dict[str, Any]) -> Callable[[], object]:
        """The call that these arguments ask for. Raises pydantic's ValidationError."""
        checked = self._model.model_validate(arguments)
        positional: list[object] = []
        keywords = dict(checked.model_extra or {})
        # Before *args, nothing can be passed by name.
        has_rest = any(p.kind is p.VAR_POSITIONAL for p in self._parameters)
        last_positional = Parameter.POSITIONAL_OR_KEYWORD if has_rest else Parameter.POSITIONAL_ONLY
        for parameter in self._parameters:
            field = f"p_{parameter.name}"
            given = parameter.name in arguments and field in self._model.model_fields
            value = getattr(checked, field) if given else parameter.default
            if parameter.kind is parameter.VAR_POSITIONAL:
                positional.extend(value if given else ())
            elif parameter.kind <= last_positional:
                positional.append(value)
            elif given:
                keywords[parameter.name] = value
        return partial(self._function, *positional, **keywords)


def _parameters(function: Callable[..., object]) -> list[Parameter]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        raise UndescribableError("Python cannot read its signature") from None
    if [p.kind for p in parameters] == [Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD]:
        raise UndescribableError(
            "its signature is only (*args, **kwargs); if it is decorated, use functools.wraps"
        )
    return parameters


def _is_required(parameter: Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL


def _type_of(parameter: Parameter, namespace: dict[str, Any], entry: DocstringParam | None) -> Any:
    if parameter.annotation is not parameter.empty:
        hint = annotated_type(parameter.annotation, namespace)
    elif entry and entry.type_name:
        hint = documented_type(entry.type_name)
    else:
        # Left untyped, a switch would take the text "false" for true.
        hint = bool if isinstance(parameter.default, bool) else Any
    if parameter.kind is parameter.VAR_POSITIONAL:
        return GenericAlias(list, hint)
    if parameter.default is None and hint is not Any:
        return Optional[hint]  # noqa: UP045 (`|` fails on annotations that are not types)
    return hint


def _shown_default(default: object) -> dict[str, object]:
    """The schema's `default`, where JSON can say it. The function applies the real one."""
    if isinstance(default, Enum):
        default = default.value
    elif isinstance(default, PurePath):
        default = str(default)
    # Schemas go to the model, and `key=os.environ["KEY"]` is a common way to write a default.
    long_text = isinstance(default, str) and len(default) >= _SHORTEST_SECRET
    if not (long_text and default in os.environ.values()):
        with suppress(TypeError, ValueError):
            text = json.dumps(default, allow_nan=False, ensure_ascii=False)
            return {"default": json.loads(text.encode())}
    return {}


def _docstring(function: object) -> Docstring:
    text = encodable(inspect.getdoc(function) or "")
    try:
        return parse(text)
    except Exception:
        # The parser raises more than its own ParseError on text that it cannot follow.
        plain = Docstring()
        plain.short_description = text
        return plain


def _description(docstring: Docstring) -> str:
    paragraphs = [(docstring.description or "").strip()]
    for section in docstring.meta:
        if section.description and not isinstance(section, DocstringParam):
            paragraphs.append(f"{section.args[0].capitalize()}: {section.description}")
    return "\n\n".join(filter(None, paragraphs))
