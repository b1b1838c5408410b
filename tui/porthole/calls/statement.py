"""Say what can leave, and after which question: for the opening notice, `private` and `check`."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from porthole.config.settings import PrivateData, ServerConfig
from porthole.errors import UsageError
from porthole.gate.flows import To
from porthole.gate.gate import Gate
from porthole.gate.globs import option
from porthole.gate.grants import Grants
from porthole.gate.wording import origin_names
from porthole.models.plain import JsonObject
from porthole.models.servers import Reach, ServerState
from porthole.models.verdicts import Recipient, Verdict
from porthole.text import counted

_RESULTS = {
    "allow": "Its results go to the model unasked.",
    "ask": "Its results are held until you release them. Rows about people ask every time.",
    "never": "Its results never go to the model.",
}


@dataclass
class Statement:
    gate: Gate
    grants: Grants
    recipient: Recipient
    state: Callable[[str], ServerState]

    def notice(self) -> str:
        """A few sentences for the start of a conversation."""
        to, rules = self.recipient.name, self.gate.rules
        if self.recipient.verdict is Verdict.STAYS:
            return (
                f"This conversation stays on this machine: {to} has no way out."
                " Its calls to other servers still pass the gate."
            )
        asked, held = (", ".join(self._servers_with(setting)) for setting in ("ask", "never"))
        shared = [name for name in self._servers_with("allow") if name in self.gate.policy.private]
        too = f", those of {', '.join(shared)} too." if shared else "."
        servers = self.gate.config.servers.values()
        grants = [f"{it.name} has {grant}" for it in servers for grant in self._entry_grants(it)]
        grants += self._own_grants()
        hiding = any(rule.action != "ask" for rule in rules)
        sentences = [
            f"Your messages and the tool descriptions go to {to}."
            if asked or held
            else f"Your messages, the tool descriptions and tool results go to {to}{too}",
            f"Results of {asked} are held until you release them." if asked else "",
            f"Results of {held} are held back." if held else "",
            f"Other results go there unasked{too}" if asked or held else "",
            f"Allowed without a question: {'; '.join(grants)}." if grants else "",
            f"{counted(len(rules), 'rule')} {'applies' if len(rules) == 1 else 'apply'}.",
            f"Secrets{' and matches of mask and deny rules' if hiding else ''} are replaced first.",
        ]
        return " ".join(filter(None, sentences))

    def to_json(self) -> JsonObject:
        """Raises UsageError for a table that cannot be read, or an id column that none has."""
        config, to_model = self.gate.config, self.gate.policy.to_model_of
        private = [
            {
                "path": data.path,
                "to_model": to_model(data.path),
                "ids": _ids(data),
                "readers": self._readers(data),
            }
            for data in self._private()
        ]
        servers = [
            {"name": name, "to_model": to_model(name), "grants": self._entry_grants(server)}
            for name, server in config.servers.items()
        ]
        return {"private": private, "servers": servers, "model": self.recipient.name}

    def sections(self) -> Iterator[tuple[str, list[str]]]:
        """A heading and its sentences for each private path, each server and the model."""
        facts, config = self.to_json(), self.gate.config
        for data, found in zip(self._private(), facts["private"], strict=True):
            ids, readers = ", ".join(found["ids"]), ", ".join(found["readers"])
            proposed = " (proposed by Porthole)" * (data.ids is None)
            lines = [
                f"The entry of {data.owner} names it."
                if data.owner
                else f"Declared in {data.source}.",
                f"It can be read by {readers}." if readers else "No server can read it.",
                self._what_comes_from(data),
                f"These columns are masked{proposed}: {ids}."
                if ids
                else "It has no id column, so a copy of it would not be recognised.",
            ]
            lines += ["The model may learn its columns."] * data.share_columns
            yield f"Private: {data.path}", lines
        for server in config.servers.values():
            yield f"Server: {server.name}", list(self._about(server))
        stays = "It starts with no way out, and then gets everything but secrets."
        gets = "It gets your messages, the tool descriptions, and the results named above."
        yield f"Model: {self.recipient.name}", [stays if config.agent.command else gets]

    def _what_comes_from(self, data: PrivateData) -> str:
        to_model = self.gate.policy.to_model_of
        if data.owner and to_model(data.owner) == "allow":
            return (
                f"What {data.owner} makes of it goes to the model unasked. Anything else is held."
            )
        if to_model(data.path) == "never":
            return "What comes from it never goes to the model."
        return "What comes from it is held until you release it."

    def _about(self, server: ServerConfig) -> Iterator[str]:
        route = self.gate.route(server.name)
        if not server.enabled:
            yield "It is off."
        yield _RESULTS[self.gate.policy.to_model_of(server.name)]
        if server.readable:
            yield f"It can read private data: {', '.join(server.readable)}."
        if server.exposed:
            paths = ", ".join(server.exposed)
            who = "This machine" if server.command else "Porthole does not start it, and so"
            yield f"{who} cannot hide {paths} from it. It counts as having read that."
        if route.verdict is Verdict.STAYS:
            yield "It is sealed, so its arguments stay on this machine."
        else:
            where = route.destination.removeprefix(server.name).strip()
            yield f"Its arguments can leave {where}. A call with a private value asks first."
            if server.readable or server.exposed:
                seen = route.reach is Reach.WATCHED and server.inspect
                how = (
                    "Its requests are checked for ids and known values."
                    if seen
                    else "Nothing checks what it sends."
                )
                yield f"It can read private files and has a way out. {how}"
        yield from (f"Allowed without a question: {it}." for it in self._entry_grants(server))

    def _private(self) -> list[PrivateData]:
        """Each path once. One that is declared comes before one that an entry names."""
        ordered = sorted(self.gate.config.private, key=lambda data: bool(data.owner))
        return list({data.path: data for data in reversed(ordered)}.values())[::-1]

    def _readers(self, data: PrivateData) -> list[str]:
        servers = self.gate.config.servers.values()
        return [it.name for it in servers if data.path in (*it.readable, *it.exposed)]

    def _servers_with(self, to_model: str) -> list[str]:
        servers = self.gate.config.servers.items()
        # Without files of its own, `tables` only passes on what other servers gave.
        named = (name for name, server in servers if server.readable or not server.on_demand)
        return [name for name in named if self.gate.policy.to_model_of(name) == to_model]

    def _entry_grants(self, server: ServerConfig) -> list[str]:
        to_model = self.gate.policy.to_model_of(server.name)
        settings: JsonObject = {
            "allow": server.allow,
            "to_model_allow": to_model == "ask" and server.to_model_allow,
            "share_columns": to_model != "allow"
            and server.share_columns
            and (bool(server.readable) or not server.on_demand),
        }
        return [f"{key} = {json.dumps(value)}" for key, value in settings.items() if value]

    def _own_grants(self) -> list[str]:
        """The options of this command, and the answers in this conversation."""
        given = self.grants
        options = {"--allow": given.allow, "--allow-from": given.allow_from}
        # Where no result is asked about, --to-model changes nothing.
        if "ask" in self.gate.policy.to_model.values():
            options["--to-model"] = given.to_model
        found = [option(name, glob) for name, globs in options.items() for glob in globs]
        for grant, _ in given.answers:
            source, to = " and ".join(origin_names(grant.source)), grant.destination
            if isinstance(to, To):
                what = "results" if to is To.RECIPIENT else "columns"
                found += [] if grant.refuses else [f"{what} of {source}"]
            else:
                values = f" with values from {source}" if source else ""
                found.append(f"calls of {origin_names([to])[0]}{values}")
        return found


def _ids(data: PrivateData) -> list[str]:
    from porthole.gate.people import check_ids, propose_ids
    from porthole.gate.value_lists import value_list

    if data.ids == ():
        return []
    check_ids(data.rule)
    try:
        return list(data.ids or propose_ids(Path(data.path)))
    except UsageError:
        if data.rule.source:
            raise
        # A folder that nobody declared may hold any file, and its readable tables still count.
        return list(value_list(data.rule).index.columns)
