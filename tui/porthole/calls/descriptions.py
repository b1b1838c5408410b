"""Take private values out of a catalog's prose, since a docstring may be built from the data."""

from dataclasses import replace

from porthole.config.entries import is_local
from porthole.config.settings import ServerConfig
from porthole.gate.gate import Gate
from porthole.models.plain import Json, leaves
from porthole.models.servers import Catalog
from porthole.models.verdicts import Recipient, Verdict

_PROSE = ("description", "title")
_HELD = "[held back]"


def cleaned(catalog: Catalog, server: ServerConfig, gate: Gate, to: Recipient) -> Catalog:
    """A text with an id is left out whole. A held server's also loses each unreleased value."""
    from porthole.gate.people import holds_listed_value

    if to.verdict is Verdict.STAYS:
        return catalog
    rules = [rule for rule in gate.rules if rule.of_people and is_local(server)]
    is_held = gate.policy.is_held(server.name)

    def clean(text: str) -> str:
        if any(holds_listed_value(rule, text) for rule in rules):
            return _HELD
        if not is_held or (checked := gate.message({"text": text}, to)).ruling.is_allowed:
            return text
        flags = [flag for leaf in checked.assessment.leaves for flag in leaf.flags if flag.origins]
        hidden = {at for flag in flags for span in flag.spans for at in range(*span)}
        kept = (
            each if at not in hidden else _HELD * (at - 1 not in hidden)
            for at, each in enumerate(text)
        )
        return "".join(kept) if hidden else _HELD

    def walk(value: Json, key: str = "") -> Json:
        if isinstance(value, dict):
            return {name: walk(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [walk(item) for item in value]
        return clean(value) if key in _PROSE and isinstance(value, str) else value

    lists = {
        name: getattr(catalog, name) for name in ("tools", "prompts", "resources", "templates")
    }
    prose = [str(text) for parts, text in leaves(lists) if parts[-1] in _PROSE]
    # Most catalogs hold nothing private, and one look at all of the text shows that.
    if clean(everything := "\n".join([*prose, catalog.instructions])) == everything:
        return catalog
    return replace(catalog, **walk(lists), instructions=clean(catalog.instructions))
