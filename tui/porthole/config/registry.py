"""Turn the MCP registry's `server.json`, which describes packages, into a server's entry."""

import re
from pathlib import Path
from typing import Any

from porthole.config.values import plain_key, plain_keys
from porthole.errors import UsageError
from porthole.models.plain import Json, JsonObject

# For each registry: its launcher, and what stands between a package's name and version.
_LAUNCHERS = {
    "npm": (["npx", "-y"], "@"),
    "pypi": (["uvx"], "@"),
    "nuget": (["dnx", "--yes"], "@"),
    "oci": (["docker", "run", "-i", "--rm"], ":"),
}


def registry_entry(document: JsonObject, path: Path) -> tuple[str, JsonObject, list[str]]:
    """A name, an entry and notes. It is the first package that can be run, or else an address."""
    packages, remotes = _tables(document.get("packages")), _tables(document.get("remotes"))
    notes: list[str] = []
    if runnable := [each for each in packages if _kind(each) in _LAUNCHERS]:
        entry = _of_package(runnable[0], notes)
    elif remotes:
        entry = _of_address(remotes[0], notes)
    else:
        raise UsageError(f"{path} names no address, and no package of {', '.join(_LAUNCHERS)}.")
    if len(packages) + len(remotes) > 1:
        notes.append("it lists several ways to run it, and the first usable one was taken.")
    name = document["name"].rpartition("/")[2]
    return name, {"description": document.get("description"), **entry}, notes


def _tables(value: Any) -> list[JsonObject]:
    """The objects of a list, with keys that are the same in the format's old and new spelling."""
    items = value if isinstance(value, list) else [value]
    return [plain_keys(item) for item in items if isinstance(item, dict)]


def _kind(package: JsonObject) -> str:
    return plain_key(package.get("registrytype") or package.get("registryname"))


def _of_package(package: JsonObject, notes: list[str]) -> JsonObject:
    kind = _kind(package)
    launcher, joint = _LAUNCHERS[kind]
    name, version = str(package.get("identifier") or package.get("name")), package.get("version")
    if version and ":" not in name:
        name += f"{joint}{version}"
    env = _settings(package.get("environmentvariables"), notes)
    own = _arguments(package.get("packagearguments"), notes)
    command = [*launcher, *_arguments(package.get("runtimearguments"), notes)]
    if kind == "oci":
        command += [word for variable in env for word in ("-e", variable)]
    command += [name, *["--"] * bool(own and kind == "nuget"), *own]
    entry = {"command": command, "env": env}
    for transport in _tables(package.get("transport")):
        if transport.get("url"):
            # Its address may take a value, such as the port, from an argument or a variable.
            given = dict(zip((word.lstrip("-") for word in own), own[1:], strict=False)) | env
            entry |= _of_address(transport, notes, given)
    return entry


def _of_address(remote: JsonObject, notes: list[str], given: Json = None) -> JsonObject:
    url = _with_variables(str(remote.get("url", "")), remote, given)
    kind = remote.get("type") or remote.get("transporttype")
    return {"url": url, "type": kind, "headers": _settings(remote.get("headers"), notes)}


def _settings(inputs: Any, notes: list[str]) -> dict[str, str]:
    """Variables or headers. One that the user must supply comes from a variable of its name."""
    settings = {}
    for each in _tables(inputs):
        name = str(each.get("name"))
        variable = re.sub(r"\W", "_", name).upper()
        if "value" in each:
            settings[name] = _with_variables(str(each["value"]), each)
        elif "default" in each:
            settings[name] = f"${{{variable}:-{each['default']}}}"
        elif each.get("isrequired"):
            settings[name] = f"${{{variable}}}"
            notes.append(f"set {variable} in the environment or in .env.")
        else:
            notes.append(f"left out the optional {name}.")
    return settings


def _arguments(inputs: Any, notes: list[str]) -> list[str]:
    words = []
    for each in _tables(inputs):
        label = str(each.get("name") or each.get("valuehint") or "argument")
        value = each.get("value", each.get("default"))
        if value is None and not each.get("isrequired"):
            notes.append(f"left out the optional {label}.")
            continue
        words += [label] if each.get("type") == "named" else []
        asked = f"${{input:{label.lstrip('-')}}}"
        words.append(asked if value is None else _with_variables(str(value), each))
    return words


def _with_variables(text: str, owner: JsonObject, given: JsonObject | None = None) -> str:
    """`{name}` becomes that variable's value or default, or else a question to the user."""
    variables = owner.get("variables")
    variables = variables if isinstance(variables, dict) else {}

    def value_of(match: re.Match[str]) -> str:
        name = match[1]
        if given is None and name not in variables:
            return match[0]
        variable = next(iter(_tables(variables.get(name))), {})
        value = variable.get("value", variable.get("default", (given or {}).get(name)))
        return f"${{input:{name}}}" if value is None else str(value)

    return re.sub(r"\{([\w-]+)\}", value_of, text)
