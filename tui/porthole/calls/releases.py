"""The one way to a recipient: the model, or the gateway's client."""

import asyncio
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from porthole.calls import bundled, sources
from porthole.calls.caller import Caller
from porthole.calls.consent import Consent
from porthole.calls.gates import Gates
from porthole.calls.live_config import LiveConfig
from porthole.calls.memory import StoredMemory
from porthole.calls.recorder import Recorder
from porthole.calls.servers import Servers
from porthole.config.restrictions import Restrictions
from porthole.errors import PortholeError, Stopped, StoreError, UsageError
from porthole.events import Events
from porthole.gate import wording
from porthole.gate.flows import EVERY_TOOL, ResultFlow, Ruling, Why
from porthole.gate.gate import Checked, check_config
from porthole.gate.media import without_media, without_metadata, without_user_content
from porthole.models.calls import Actor, Call, CallState, Kind
from porthole.models.ledger import LedgerEntry
from porthole.models.plain import Json, JsonObject
from porthole.models.servers import Catalog
from porthole.models.verdicts import Assessment, Decision, Origin, Recipient, ResultPolicy, Verdict

if TYPE_CHECKING:
    from porthole.calls.statement import Statement
    from porthole.gate.masks import Masker


@dataclass
class Release:
    """What a recipient gets of a call that has ended."""

    # The result, masked. None if it is held back.
    content: Json
    # What happened to it, for people.
    words: str
    # For a held result, all that the recipient is told, and the reference in that.
    note: str = ""
    reference: str = ""
    # Who or what allowed it.
    by: str = ""
    edited: bool = False
    # Whether an export may hold the result as the history has it.
    exportable: bool = False


@dataclass
class Releases:
    config: LiveConfig
    servers: Servers
    gates: Gates
    recorder: Recorder
    memory: StoredMemory
    events: Events
    # Reads a call from the history.
    load: Callable[[str], Call]
    # For each server, the last catalog whose schemas' values were remembered.
    _remembered: dict[str, Catalog] = field(default_factory=dict)

    def set_recipient(
        self,
        caller: Caller,
        recipient: Recipient,
        table: dict[str, str] | None = None,
        series: str = "",
        first_reference: int = 1,
    ) -> None:
        """Say where a caller's results go. Without a `table`, it keeps its placeholders."""
        from porthole.calls.references import References

        caller.recipient = recipient
        if caller.masker is None or table is not None:
            caller.masker = self.masker(table, series)
        caller.references = caller.references or References(self.load, first_reference)
        self._use_rules(caller)

    def masker(self, table: dict[str, str] | None = None, series: str = "") -> "Masker":
        from porthole.gate.masks import Masker

        return Masker(self.config.current.rules, self.gates.secrets, table, series)

    async def refresh(self, caller: Caller) -> None:
        """Take up saved restrictions, for good. Raises PortholeError if nothing may be sent."""
        await self.config.refresh()
        config = self.config.current
        joined = caller.restrictions | Restrictions.of(config)
        # A rule that cannot be used must not be kept, or mending it would not help.
        reads_lists = any(rule.values and not rule.of_people for rule in joined.rules)
        is_new = joined != caller.restrictions or bool(config.rewrites)
        if config.problems or reads_lists or is_new:
            await asyncio.to_thread(check_config, replace(config, rules=list(joined.rules)))
        caller.restrictions |= joined
        self._use_rules(caller)

    async def result(
        self,
        call: Call,
        caller: Caller,
        shape: Callable[[JsonObject], Json] | None = None,
        *,
        is_requested: bool = False,
    ) -> Release:
        """Check, record and return an ended call's result or error, or else hold it back.

        `shape` gives it the form in which it is really sent. With `is_requested` it is a held
        result that someone wants released now, so "by reference only" does not stop the question.
        """
        recipient, edit = self._recipient(caller), None
        try:
            async with Consent(caller, self.gates, self.events) as consent:
                while True:
                    await self.refresh(caller)
                    with self.recorder.urgent():
                        checked = await asyncio.to_thread(
                            self._check, call, caller, edit, is_requested
                        )
                    if await consent.is_given(checked):
                        break
                    if (new := await self._ask(consent, call, caller, checked)) is not None:
                        edit = new
        except StoreError:
            raise
        except PortholeError as error:
            return await self._hold(call, caller, str(error))
        masked, edited = checked.assessment.arguments, edit is not None
        content = await asyncio.to_thread(shape, masked) if shape else masked
        by = "you, after an edit" if edited else consent.allowed_by
        servers = [origin.server for origin in call.sources]
        is_routine = not any(map(self.gates.of(caller).policy.is_held, servers))
        # A routine result is in the entry of the model's request that carries it.
        if call.actor is Actor.GATEWAY or not is_routine:
            await self._record(call.title, content, servers, caller, by, call)
        released = not edited and (is_routine or recipient.verdict is not Verdict.STAYS)
        if released and not is_routine:
            caller.grants.released.add(call.id)
        if call.about_people and not is_routine:
            caller.grants.people.add(call.id)
        words = f"went to {recipient.name}" + ("" if is_routine else f", allowed by {by}")
        return Release(content, words, by=by, edited=edited, exportable=released)

    async def message(self, text: str, caller: Caller, conversation: str | None = None) -> str:
        """What the user typed, masked. Raises Stopped unless all that it holds may go."""
        recipient, checked = self._recipient(caller), None
        entry = LedgerEntry(Kind.MESSAGE, _place(recipient), "your message", "", "stopped", "")

        def check() -> Checked:
            return self.gates.of(caller).message({"text": self._mask(caller, text)}, recipient)

        try:
            async with Consent(caller, self.gates, self.events) as consent:
                while True:
                    await self.refresh(caller)
                    checked = await asyncio.to_thread(check)
                    if await consent.is_given(checked):
                        break
                    from porthole.calls.questions import about_message

                    await consent.ask(checked, about_message(checked), Kind.MESSAGE, entry.what)
        except Stopped as error:
            entry.by, entry.flags = str(error), checked.assessment.labels if checked else []
            # The conversation may not have begun, so the entry belongs to none.
            await self.recorder.add(entry)
            raise Stopped(f"Your message was not sent. {error}") from None
        assessment, policy = checked.assessment, self.gates.of(caller).policy
        is_private = any(policy.is_held(origin.server) for origin in assessment.origins)
        caller.grants.typed.update(checked.ruling.origins if consent.was_asked else ())
        if consent.was_asked or (is_private and recipient.verdict is not Verdict.STAYS):
            entry.content, entry.outcome = assessment.arguments["text"], "may-leave"
            entry.by, entry.flags = consent.allowed_by, assessment.labels
            entry.conversation = conversation
            entry.people_in = caller.masker.people_in if caller.masker else None
            await self.recorder.add(entry)
        return str(assessment.arguments["text"])

    def shares(self, call: Call, caller: Caller, words: Json = None) -> bool:
        """Whether what the server says around this call, such as progress, goes unasked."""
        found = sources.of_remark(call, words, caller, self.gates.of(caller))
        return self._ruling([call.origin, *found], caller, about_people=bool(found)).is_allowed

    async def pass_on(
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
        servers = list(servers) or sorted(caller.released_schemas)
        ruling = self._ruling(
            [Origin(it, call.name if call else EVERY_TOOL) for it in servers], caller
        )
        by = wording.allowed_by(ruling, self.gates.of(caller).policy) or "you, by porthole serve"
        await self._record(what, masked, servers, caller, by, call)
        return masked

    def policy(
        self, server: str, tool: str = EVERY_TOOL, caller: Caller | None = None
    ) -> ResultPolicy:
        """What happens to this tool's results, or without a tool to any of this server's."""
        ruling = self._ruling([Origin(server, tool)], caller)
        return ResultPolicy(ruling.decision, wording.result_policy(ruling, self._recipient(caller)))

    def can_release(self, call: Call, caller: Caller) -> bool:
        """Whether a question could release this result: none of its sources has "never"."""
        return not any(
            it.why is Why.TO_MODEL_NEVER for it in self._ruling(call.sources, caller).reasons
        )

    def may_still_go(self, id: str, origins: list[Origin], caller: Caller, *, edited: bool) -> bool:
        """Whether a result that was released, and is not sent yet, would be released now."""
        gate, recipient = self.gates.of(caller), self._recipient(caller)
        ruling = gate.releases(origins, recipient, id)
        if ruling.is_allowed or (edited and ruling.decision is Decision.ASK):
            return True
        with suppress(UsageError):
            call = self.load(id)
            only_columns = bundled.has_only_columns(call, gate.config)
            return only_columns and gate.shares_columns(call, recipient)
        return False

    def statement(self, caller: Caller | None = None) -> "Statement":
        """What can leave, and after which question."""
        from porthole.calls.statement import Statement

        caller = caller or Caller()
        return Statement(
            self.gates.of(caller), caller.grants, self._recipient(caller), self.servers.state
        )

    def disclosure(self, caller: Caller | None = None) -> str:
        """What front ends show before the first message."""
        return self.statement(caller).notice()

    async def catalog(self, server: str, caller: Caller) -> Catalog:
        """What the recipient may be told that a server offers. It is not masked yet."""
        catalog = self.servers.state(server).catalog
        config, gate = self.config.current, self.gates.of(caller)
        is_held = gate.policy.is_held(server)
        if config.server(server).on_demand or not (is_held or config.private):
            return catalog
        # What is private in it depends on the rules and on who reads it.
        basis = catalog, gate.rules, gate.policy, self._recipient(caller)
        if (known := caller.checked_catalogs.get(server)) is None or known[0] != basis:
            checked = await asyncio.to_thread(self.without_private_text, server, catalog, caller)
            known = caller.checked_catalogs[server] = basis, checked
        if not is_held:
            return known[1]
        await self.remember_schemas(server, catalog)
        return await asyncio.to_thread(self._held_catalog, server, known[1], caller)

    def without_private_text(self, server: str, catalog: Catalog, caller: Caller) -> Catalog:
        """The catalog without the private values in its descriptions and instructions."""
        from porthole.calls.descriptions import cleaned

        entry, gate = self.config.current.server(server), self.gates.of(caller)
        if bundled.is_bundled(entry):
            return catalog
        return cleaned(catalog, entry, gate, self._recipient(caller))

    async def remember_schemas(self, server: str, catalog: Catalog) -> None:
        """Have the gate flag the values in a server's schemas, as it does those in its results."""
        from porthole.gate.schema_values import without_values

        def remember() -> None:
            for tool in catalog.tools:
                if values := without_values(tool)[1]:
                    self.memory.remember(server, tool["name"], values)

        if self._remembered.get(server) is not catalog:
            await asyncio.to_thread(remember)
            self._remembered[server] = catalog

    def _check(
        self, call: Call, caller: Caller, edit: JsonObject | None, is_requested: bool
    ) -> Checked:
        """The gate's answer for a result, or for the user's edit of it."""
        gate, recipient = self.gates.of(caller), self._recipient(caller)
        only_columns = edit is None and bundled.has_only_columns(call, gate.config)
        # A result that was not held when its call began has not been looked at.
        is_held = any(gate.policy.is_held(it.server) for it in call.sources)
        if call.about_people is None or (is_held and not call.about_people):
            call.about_people = sources.is_about_people(call, gate)
        flow = ResultFlow(
            verdict=recipient.verdict,
            sources=tuple(call.sources),
            tool=call.origin,
            id=call.id,
            about_people=call.about_people is not False and not only_columns,
            is_requested=is_requested,
            only_columns=only_columns,
        )
        # Masking a large result is slow, and needless if it cannot go.
        unread = gate.result(flow, None, recipient)
        decision = unread.ruling.decision
        if decision is Decision.DENY or (decision is Decision.ASK and caller.approve is None):
            return unread
        is_private = bool(call.private_sources) or call.server in gate.policy.private
        result = without_user_content(call.result_or_error)
        result = without_metadata(result, always=is_private) if edit is None else edit
        return gate.result(flow, self._mask(caller, result), recipient)

    async def _ask(
        self, consent: Consent, call: Call, caller: Caller, checked: Checked
    ) -> JsonObject | None:
        from porthole.calls.questions import about_result

        async def reassess(edit: JsonObject) -> Assessment:
            return (await asyncio.to_thread(self._check, call, caller, edit, True)).assessment

        config, recipient = self.config.current, self._recipient(caller)
        server = config.servers.get(call.server)
        can_save = not config.one_server and server is not None and not server.on_demand
        question = await asyncio.to_thread(about_result, call, checked, recipient, can_save)
        return await consent.ask(checked, question, Kind.RESULT, call.title, reassess=reassess)

    async def _hold(self, call: Call, caller: Caller, why: str) -> Release:
        from porthole.calls.references import describe_held

        recipient = self._recipient(caller)
        entry = LedgerEntry(Kind.RESULT, _place(recipient), call.title, "", "stopped", why)
        entry.call, entry.conversation = call.id, call.conversation
        await self.recorder.add(entry)
        reference = caller.references.add(call) if caller.references else ""
        connection = self.servers.connections.get(call.server)
        tool = connection.state.catalog.tool(call.name) if connection else None
        note = f"The {'result' if call.state is CallState.DONE else 'error'} is held back from you"
        note += f", as {reference}" if reference else ""

        def describe() -> str:
            shares = self.gates.of(caller).shares_columns(call, recipient)
            shares = shares and not bundled.has_ids_for_columns(call)
            described = describe_held(call.result_or_error, shares, tool, call.arguments)
            return str(self._mask(caller, f": {described}. {why}"))

        try:
            note += await asyncio.to_thread(describe)
        except PortholeError:
            note += "."
        words = f"held back from {recipient.title}{f' as {reference}' if reference else ''}. {why}"
        return Release(None, words, note, reference)

    async def _record(
        self,
        what: str,
        content: Json,
        servers: list[str],
        caller: Caller,
        by: str,
        call: Call | None,
    ) -> None:
        recipient = self._recipient(caller)

        def entry() -> LedgerEntry:
            said, pictures = without_media(content)
            outcome = "local" if recipient.verdict is Verdict.STAYS else "may-leave"
            text = json.dumps(said, ensure_ascii=False)
            flags = self.recorder.origin_flags(servers)
            made = LedgerEntry(Kind.RESULT, _place(recipient), what, text, outcome, by, flags)
            made.call, made.conversation = (call.id, call.conversation) if call else (None, None)
            made.pictures = pictures
            made.people_in = caller.masker.people_in if caller.masker else None
            return made

        await self.recorder.add(entry)

    def _recipient(self, caller: Caller | None) -> Recipient:
        return (caller and caller.recipient) or self.gates.model()

    def _ruling(
        self, origins: list[Origin], caller: Caller | None, *, about_people: bool = False
    ) -> Ruling:
        gate = self.gates.of(caller or Caller())
        return gate.releases(origins, self._recipient(caller), about_people=about_people)

    def _held_catalog(self, server: str, catalog: Catalog, caller: Caller) -> Catalog:
        from porthole.gate.schema_values import without_values

        gate, recipient = self.gates.of(caller), self._recipient(caller)

        def is_released(name: str) -> bool:
            return gate.releases([Origin(server, name)], recipient).is_allowed

        whole = Call(server, EVERY_TOOL)
        is_bundled = bundled.is_bundled(gate.config.servers.get(server))
        keep_columns = is_bundled and gate.shares_columns(whole, recipient)
        tools = []
        for tool in catalog.tools:
            bare, values = without_values(tool, keep_columns=keep_columns)
            tools.append(tool if is_released(tool["name"]) else bare)
            if values and tools[-1] is tool:
                caller.released_schemas.add(server)
        is_never = gate.releases([whole.origin], recipient).is_only(Why.TO_MODEL_NEVER)
        return replace(
            catalog,
            tools=tools,
            # A resource's name is as much the server's data as its contents are.
            resources=[it for it in catalog.resources if is_released(str(it.get("uri")))],
            templates=[] if is_never else catalog.templates,
        )

    def _mask(self, caller: Caller, value: Json) -> Json:
        return (caller.masker or self.masker()).mask(value)

    def _use_rules(self, caller: Caller) -> None:
        if caller.masker:
            stays = self._recipient(caller).verdict is Verdict.STAYS
            caller.masker.rules = () if stays else self.gates.of(caller).rules


def _place(recipient: Recipient) -> str:
    return recipient.host or recipient.name
