"""What `add`, `import` and the screen decide for a new server: its confinement and its folder."""

from pathlib import Path

from porthole.config.programs import needs_its_folder, runs_container
from porthole.models.plain import JsonObject

PRIVATE_QUESTION = "Does it hold private data?"
NETWORK_QUESTION = "Does it need the network?"


def command_of(entry: JsonObject) -> list[str]:
    parts = [entry.get("command", []), entry.get("args", [])]
    return [str(word) for part in parts for word in (part if isinstance(part, list) else [part])]


def can_be_confined(entry: JsonObject) -> bool:
    return bool(entry.get("command")) and not runs_container(command_of(entry))


def confined(entry: JsonObject, *, private: bool, network: bool) -> JsonObject:
    """The entry, given a person's answers to the two questions."""
    keys: JsonObject = {}
    if can_be_confined(entry):
        # With no host listed, each is put to the user at first contact.
        watched = {"network": "watched", "hosts": [], "inspect": True}
        keys = watched if network else {"network": "sealed"}
    if private or keys.get("network") == "sealed":
        keys["private"] = private
    return entry | keys


def confined_unasked(entry: JsonObject) -> JsonObject:
    """The entry where nobody can be asked: watched, and for private data with no host allowed."""
    if not can_be_confined(entry):
        return entry
    if entry.get("private"):
        return confined(entry, private=True, network=True)
    return entry | {"network": "watched", "fallback": "open"}


def consequences(entry: JsonObject) -> str:
    """What the entry's confinement and privacy mean, in words."""
    network, hosts = entry.get("network", "open"), entry.get("hosts")
    if network == "sealed":
        reach = "It will start only sealed, with no way to the network."
    elif network == "watched" and hosts is None:
        reach = (
            "It will be watched: it may reach any public host, and each contact is in the ledger."
        )
    elif network == "watched":
        article = "another" if hosts else "a"
        reach = f"It will be watched: you are asked before it reaches {article} host."
    elif not entry.get("command"):
        reach = "Porthole does not start it, so it cannot be confined."
    elif not can_be_confined(entry):
        reach = "It is open: a container's engine is out of Porthole's reach."
    else:
        reach = "It is open: it can reach anything that you can."
    if entry.get("fallback"):
        reach += " Where this machine cannot enforce that, it runs open and is labelled so."
    private = entry.get("private", network == "sealed")
    fate = "are held until you release them" if private else "go to the model unasked"
    return f"{reach} Its results {fate}."


def in_its_folder(entry: JsonObject, folder: Path, file: Path) -> JsonObject:
    """The entry with `folder` as its `cwd`, if its command only works from there."""
    if not needs_its_folder(command_of(entry), folder):
        return entry
    return entry | {"cwd": "." if file.parent.resolve() == folder.resolve() else str(folder)}
