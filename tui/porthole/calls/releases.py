"""The checkpoint for all that goes to a reader: the model, or the gateway's client."""

import asyncio
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING

from porthole.calls.caller import Caller
from porthole.calls.clearance import clear
from porthole.calls.core import Core
from porthole.config.restrictions import Restrictions
from porthole.errors import PortholeError, Stopped, StoreError, UsageError
from porthole.events import Noticed
from porthole.gate.grants import EVERY_TOOL, literal, origin_names
from porthole.gate.media import without_media, without_metadata
from porthole.gate.rules import check_rules
from porthole.models.calls import Actor, Call, CallState, Kind
from porthole.models.ledger import LedgerEntry
from porthole.models.plain import Json, JsonObject, leaves
from porthole.models.questions import Choice, Question
from porthole.models.servers import Catalog
from porthole.models.verdicts import Assessment, Decision, Fate, Origin, Reader, Verdict
from porthole.text import counted, one_line

if TYPE_CHECKING:
    from porthole.gate.masks import Masker

# The declared fields of a held result may take this many characters of its note.
_FIELDS = 160


@dataclass
class Release:
    """What a reader gets of a call that has ended."""

    # The result, masked. None if it is held back.
    content: Json
    # What happened to it, for people.
    words: str
    # For a held result, all that the reader is told, and the reference in that.
    note: str = ""
    reference: str = ""
    # Who or what allowed it.
    by: str = ""
    edited: bool = False
    # Whether an export may hold the result as the history has it.
    exportable: bool = False


class Releases:
    def __init__(self, core: Core) -> None:
        self._core = core
        # For each server, the last catalog whose schemas' values were remembered.
        self._remembered: dict[str, Catalog] = {}

    def attend(
        self,
        caller: Caller,
        reader: Reader,
        table: dict[str, str] | None = None,
        series: str = "",
        first_reference: int = 1,
    ) -> None:
        """Give a caller its reader. Without a `table`, it keeps the placeholders that it has."""
        from porthole.calls.references import References

        caller.reader = reader
        if caller.masker is None or table is not None:
            caller.masker = self.masker(table, series)
        caller.references = caller.references or References(
            self._core.store.history.get, first_reference
        )
        self._use_rules(caller)

    def masker(self, table: dict[str, str] | None = None, series: str = "") -> "Masker":
        from porthole.gate.masks import Masker

        return Masker(self._core.config.rules, self._core.secrets, table, series)

    async def refresh(self, caller: Caller) -> None:
        """Take up saved restrictions, for good. Raises PortholeError if nothing may be sent."""
        await self._core.refresh()
        config = self._core.config
        kept = caller.kept | Restrictions.of(config)
        # A rule that cannot be used must not be kept, or mending it would not help.
        await asyncio.to_thread(check_rules, replace(config, rules=list(kept.rules)))
        caller.kept |= kept
        self._use_rules(caller)

    def fate(self, server: str, tool: str = EVERY_TOOL, caller: Caller | None = None) -> Fate:
        """What happens to this tool's results, or without a tool to any of this server's."""
        return self._fate([Origin(server, tool)], caller)

    def shares(self, call: Call, caller: Caller) -> bool:
        """Whether what the server says around this call, such as progress, goes unasked."""
        stored = caller.references.stored_by(call.server) if caller.references else []
        return self._fate([call.origin, *call.taken, *stored], caller).decision is Decision.ALLOW

    def disclosure(self, caller: Caller | None = None) -> str:
        """What front ends show before the first message."""
        reader, decisions = self._reader(caller), self._core.gate(caller).decisions
        if reader.verdict is Verdict.STAYS:
            return (
                f"This conversation stays on this machine: {reader.name} has no way out."
                " Its calls to other servers still pass the gate."
            )
        fates = {
            name: self.fate(name, caller=caller).decision for name in self._core.config.servers
        }
        asked, held = (
            ", ".join(name for name in fates if fates[name] is decision)
            for decision in (Decision.ASK, Decision.DENY)
        )
        shared = [
            n for n in sorted(decisions.restrictions.private) if fates.get(n) is Decision.ALLOW
        ]
        rules = decisions.restrictions.rules
        hiding = sum(rule.action != "ask" for rule in rules)
        too = f", those of {', '.join(shared)} too." if shared else "."
        sentences = [
            f"Your messages and the tool descriptions go to {reader.name}."
            if asked or held
            else f"Your messages, the tool descriptions and tool results go to {reader.name}{too}",
            f"Results of {asked} are held until you release them." if asked else "",
            f"Results of {held} are held back." if held else "",
            f"Other results go there unasked{too}" if asked or held else "",
            f"{counted(len(rules), 'rule')} {'applies' if len(rules) == 1 else 'apply'}.",
            f"Secrets{' and matches of mask and deny rules' if hiding else ''} are replaced first.",
        ]
        return " ".join(filter(None, sentences))

    async def catalog(self, server: str, caller: Caller) -> Catalog:
        """What the reader may be told that a server offers. It is not masked yet."""
        catalog = self._core.servers.state(server).catalog
        if self._core.gate(caller).decisions.to_model(server) == "allow":
            return catalog
        await self.remember_schemas(server, catalog)
        return await asyncio.to_thread(self._held_catalog, server, catalog, caller)

    async def remember_schemas(self, server: str, catalog: Catalog) -> None:
        """Have the gate flag the values in a server's schemas, as it does those in its results."""
        from porthole.gate.schema_values import without_values

        def remember() -> None:
            for tool in catalog.tools:
                if values := without_values(tool)[1]:
                    self._core.memory.remember(server, tool["name"], values)

        if self._remembered.get(server) is not catalog:
            await asyncio.to_thread(remember)
            self._remembered[server] = catalog

    async def result(
        self, call: Call, caller: Caller, shape: Callable[[JsonObject], Json] | None = None
    ) -> Release:
        """An ended call's result or error. `shape` gives it the form in which it is really sent."""
        reader = self._reader(caller)
        try:
            await self.refresh(caller)
            fate = await asyncio.to_thread(self._fate_of_result, call, caller)
            if fate.decision is Decision.DENY:
                raise Stopped(fate.by)
            if fate.decision is Decision.ASK and caller.approve is None:
                raise Stopped(f"Nobody can be asked to release it. To allow it, add {fate.option}")
            with self._core.recorder.urgent():
                masked = await asyncio.to_thread(self._masked_result, call, caller)
            passing = replace(call, arguments=masked, kind=Kind.RESULT, edited=False, problems=[])
            passing.assessment = None
            passing.allowed_by, by_default = fate.by, self._is_shared_by_default(call, caller)
            if not by_default and reader.verdict is not Verdict.STAYS:
                await self._clear(passing, call, caller)
        except StoreError:
            raise
        except PortholeError as error:
            return await self._hold(call, caller, str(error))
        content = await asyncio.to_thread(shape, passing.arguments) if shape else passing.arguments
        by = "you, after an edit" if passing.edited else passing.allowed_by
        if call.actor is Actor.GATEWAY or not by_default:
            # What goes to the model by default is in the entry of the request that carries it.
            servers = [origin.server for origin in (call.origin, *call.taken)]
            await self._record(call.title, content, servers, reader, by, call)
        released = not passing.edited and (by_default or reader.verdict is not Verdict.STAYS)
        if released and not by_default:
            caller.grants.released.add(call.id)
        words = f"went to {reader.name}" + ("" if by_default else f", allowed by {by}")
        return Release(content, words, by=by, edited=passing.edited, exportable=released)

    async def passed(
        self,
        what: str,
        value: Json,
        servers: Iterable[str],
        caller: Caller,
        call: Call | None = None,
    ) -> Json:
        """A server's words that `shares` lets through: masked, and entered in the ledger."""
        await self.refresh(caller)
        masked = await asyncio.to_thread(self._mask, caller, value)
        # A list of tools belongs to no server, but holds the values in their released schemas.
        servers = list(servers) or sorted(caller.open_schemas)
        by = self._fate(
            [Origin(name, call.name if call else EVERY_TOOL) for name in servers], caller
        )
        allowed_by = by.by if by.decision is Decision.ALLOW and servers else "porthole serve"
        await self._record(what, masked, servers, self._reader(caller), allowed_by, call)
        return masked

    async def message(self, text: str, caller: Caller, conversation: str | None = None) -> str:
        """What the user typed, masked. Raises Stopped unless all that it holds may go."""
        from porthole.calls.questions import about_message

        reader = self._reader(caller)
        call = Call("", "your message", {}, Kind.MESSAGE, conversation=conversation)

        async def examine() -> Assessment:
            await self.refresh(caller)
            call.arguments = {"text": await asyncio.to_thread(self._mask, caller, text)}
            return await asyncio.to_thread(self.assess, call, caller)

        entry = LedgerEntry(Kind.MESSAGE, _place(reader), call.name, "", "stopped", "")
        try:
            assessment = await clear(call, caller, examine, partial(about_message, call))
        except Stopped as error:
            entry.by, entry.flags = str(error), call.assessment.labels if call.assessment else []
            # The conversation may not have begun, so the entry belongs to none.
            await self._core.recorder.add(entry)
            raise Stopped(f"Your message was not sent. {error}") from None
        to_model = self._core.gate(caller).decisions.to_model
        held = [
            origin for origin in sorted(assessment.origins) if to_model(origin.server) != "allow"
        ]
        if assessment.sources or (held and reader.verdict is not Verdict.STAYS):
            fates = await asyncio.to_thread(lambda: [self._fate([it], caller) for it in held])
            grants = dict.fromkeys(it.by for it in fates if it.decision is Decision.ALLOW)
            entry.by = call.allowed_by if assessment.sources or not grants else " and ".join(grants)
            entry.content, entry.outcome = call.arguments["text"], "may-leave"
            entry.flags, entry.conversation = assessment.labels, conversation
            await self._core.recorder.add(entry)
        return str(call.arguments["text"])

    def unreleased_in(self, value: Json, caller: Caller) -> list[Origin]:
        """Where the values in it came from that this caller's reader may not see."""
        if caller.reader is None:
            return []
        found = self.assess(Call("", "", {"text": value}, Kind.MESSAGE), caller).sources
        return sorted(origin for source in found for origin in source)

    async def vet(self, caller: Caller, reason: str) -> str:
        """The user's reason for a refusal, or nothing if it holds a value that is not released."""
        if reason and (held := await asyncio.to_thread(self.unreleased_in, reason, caller)):
            said = f"Your reason is left out: it holds a value from {origin_names(held)[0]}."
            self._core.events.emit(Noticed(said))
            return ""
        return reason

    async def sample(self, call: Call, caller: Caller) -> Call:
        """Put a server's sampling request to the user, and then to the model."""
        from porthole.calls.questions import about_sampling

        async def examine() -> Assessment:
            await self._core.refresh()
            self._use_rules(caller)
            masker = caller.masker
            # It goes to the configured model, which is not known to stay as this reader does.
            if masker is None or self._reader(caller).verdict is Verdict.STAYS:
                masker = self.masker()
                masker.rules = self._core.gate(caller).decisions.restrictions.rules
            stripped = await asyncio.to_thread(without_metadata, call.arguments, always=True)
            call.arguments = await asyncio.to_thread(masker.mask, stripped)
            return await asyncio.to_thread(self.assess, call, caller)

        pose = partial(about_sampling, call)
        clearance = partial(clear, call, caller, examine, pose, events=self._core.events)
        return await self._core.calls.travel(call, clearance, lambda _: self._core.sample(call))

    def assess(self, call: Call, caller: Caller) -> Assessment:
        """For a result, a message or a sampling request, as its arguments now are."""
        gate, reader = self._core.gate(caller), self._reader(caller)
        if call.kind is Kind.SAMPLING:
            return gate.sampling(call)
        if call.kind is Kind.RESULT:
            return gate.result(
                call.arguments, reader, self._fate([call.origin, *call.taken], caller)
            )
        released = cache(partial(self._released_text, caller))
        return gate.message(call, reader, lambda value: value.casefold() in released())

    async def _clear(self, passing: Call, call: Call, caller: Caller) -> None:
        """Ask about a result, unless a grant covers it."""
        from porthole.calls.questions import about_result

        async def examine() -> Assessment:
            # The first look follows the masking at once. Before a later one, rules may change.
            if passing.assessment:
                await self.refresh(caller)
                passing.arguments = await asyncio.to_thread(self._mask, caller, passing.arguments)
            return await asyncio.to_thread(self.assess, passing, caller)

        def pose(assessment: Assessment) -> Question:
            can_save = not self._core.config.one_server
            return about_result(
                call, assessment, self._reader(caller), self._held(call, caller), can_save
            )

        grant, vet = partial(self._grant, call, caller), partial(self.vet, caller)
        await clear(passing, caller, examine, pose, grant, vet=vet)

    async def _grant(self, call: Call, caller: Caller, choice: Choice) -> None:
        core = self._core
        if choice is Choice.REFERENCE:
            held = await asyncio.to_thread(self._held, call, caller)
            caller.grants.by_reference.update(origin.server for origin in held)
            return
        if not (server := core.config.servers.get(call.server)):
            return
        state = core.servers.state(call.server)
        if choice is not Choice.ONCE:
            tool = EVERY_TOOL if choice is Choice.SERVER else call.name
            caller.grants.release(Origin(call.server, tool), state, server)
        if choice is Choice.ALWAYS:
            from porthole.config.edits import add_to_entry

            try:
                await asyncio.to_thread(
                    add_to_entry, core.config, call.server, "to_model_allow", literal(call.name)
                )
            except (UsageError, OSError) as error:
                core.events.emit(
                    Noticed(f"That holds for this conversation only. {error}", call.server)
                )
        accept = core.gate().decisions.entries.accept
        await asyncio.to_thread(accept, "to_model_allow", state, server, call.name)

    async def _hold(self, call: Call, caller: Caller, why: str) -> Release:
        from porthole.calls.references import declared_fields
        from porthole.calls.summary import size_of

        reader = self._reader(caller)
        entry = LedgerEntry(Kind.RESULT, _place(reader), call.title, "", "stopped", why)
        entry.call, entry.conversation = call.id, call.conversation
        await self._core.recorder.add(entry)
        reference = caller.references.add(call) if caller.references else ""
        facts = [await asyncio.to_thread(size_of, _result_of(call))]
        failed = call.state is not CallState.DONE
        if not failed and (connection := self._core.servers.connections.get(call.server)):
            fields = declared_fields(connection.state.catalog.tool(call.name))
            facts += [one_line(f"fields {' '.join(fields)}", _FIELDS)] if fields else []
        note = f"The {'error' if failed else 'result'} is held back from you"
        note += f", as {reference}" if reference else ""
        try:
            note += await asyncio.to_thread(self._mask, caller, f" ({'; '.join(facts)}). {why}")
        except PortholeError:
            note += "."
        words = f"held back from {reader.title}{f' as {reference}' if reference else ''}. {why}"
        return Release(None, words, note, reference)

    async def _record(
        self,
        what: str,
        content: Json,
        servers: list[str],
        reader: Reader,
        by: str,
        call: Call | None,
    ) -> None:
        def entry() -> LedgerEntry:
            said, pictures = without_media(content)
            outcome = "local" if reader.verdict is Verdict.STAYS else "may-leave"
            text = json.dumps(said, ensure_ascii=False)
            flags = self._core.recorder.origin_flags(servers)
            made = LedgerEntry(Kind.RESULT, _place(reader), what, text, outcome, by, flags)
            made.call, made.conversation = (call.id, call.conversation) if call else (None, None)
            made.pictures = pictures
            return made

        await self._core.recorder.add(await asyncio.to_thread(entry))

    def _reader(self, caller: Caller | None) -> Reader:
        return (caller and caller.reader) or self._core.model

    def _fate(self, origins: list[Origin], caller: Caller | None) -> Fate:
        return self._core.gate(caller).decisions.fate(origins, self._reader(caller))

    def _fate_of_result(self, call: Call, caller: Caller) -> Fate:
        fate = self._fate([call.origin, *call.taken], caller)
        if fate.decision is Decision.DENY or not caller.references:
            return fate
        if fate.decision is Decision.ALLOW or caller.approve:
            echoed = caller.references.echoed(call)
            held = [it for it in echoed if self._fate([it], caller).decision is not Decision.ALLOW]
            call.taken = list(dict.fromkeys([*call.taken, *held]))
        return self._fate([call.origin, *call.taken], caller)

    def _held(self, call: Call, caller: Caller) -> list[Origin]:
        origins = dict.fromkeys([call.origin, *call.taken])
        return [it for it in origins if self._fate([it], caller).decision is not Decision.ALLOW]

    def _is_shared_by_default(self, call: Call, caller: Caller) -> bool:
        to_model = self._core.gate(caller).decisions.to_model
        return all(to_model(origin.server) == "allow" for origin in (call.origin, *call.taken))

    def _held_catalog(self, server: str, catalog: Catalog, caller: Caller) -> Catalog:
        from porthole.gate.schema_values import without_values

        decisions, reader = self._core.gate(caller).decisions, self._reader(caller)

        def is_open(name: str) -> bool:
            return decisions.fate([Origin(server, name)], reader).decision is Decision.ALLOW

        tools = []
        for tool in catalog.tools:
            bare, values = without_values(tool)
            tools.append(tool if is_open(tool["name"]) else bare)
            if values and tools[-1] is tool:
                caller.open_schemas.add(server)
        return replace(
            catalog,
            tools=tools,
            # A resource's name is as much the server's data as its contents are.
            resources=[it for it in catalog.resources if is_open(str(it.get("uri")))],
            templates=catalog.templates
            if decisions.to_model(server) != "never" or is_open(EVERY_TOOL)
            else [],
        )

    def _masked_result(self, call: Call, caller: Caller) -> JsonObject:
        private = call.taken or call.server in caller.kept.private
        result = without_metadata(_result_of(call), always=bool(private))
        masked: JsonObject = self._mask(caller, result)
        return masked

    def _mask(self, caller: Caller, value: Json) -> Json:
        return (caller.masker or self.masker()).mask(value)

    def _use_rules(self, caller: Caller) -> None:
        if caller.masker:
            stays = self._reader(caller).verdict is Verdict.STAYS
            caller.masker.rules = (
                () if stays else self._core.gate(caller).decisions.restrictions.rules
            )

    def _released_text(self, caller: Caller) -> str:
        """All that the results hold which have been released to this reader, without case."""
        texts = []
        for id in sorted(caller.grants.released):
            with suppress(UsageError):
                result = _result_of(self._core.store.history.get(id))
                texts += [f"{parts[-1]}\n{leaf}" for parts, leaf in leaves(result)]
        return "\n".join(texts).casefold()


def _result_of(call: Call) -> JsonObject:
    if call.result is None:
        return {"content": [{"type": "text", "text": call.error}], "isError": True}
    return call.result


def _place(reader: Reader) -> str:
    return reader.host or reader.name
