"""Work out which held results have reached a call. Its own result is then held too.

Each function returns what it finds, and its caller writes that into the call.
"""

from collections.abc import Iterable
from dataclasses import replace

from porthole.calls import bundled
from porthole.calls.caller import Caller
from porthole.config.entries import is_local
from porthole.config.settings import PrivateData, ServerConfig
from porthole.gate.flows import EVERY_TOOL
from porthole.gate.gate import Gate
from porthole.models.calls import WITH_RESULTS, Call, Kind
from porthole.models.plain import Json, JsonObject
from porthole.models.verdicts import Assessment, Origin


def of_arguments(call: Call, sent: Assessment, caller: Caller, gate: Gate) -> list[Origin]:
    """Those that reach the server with this call, or that it may have stored earlier."""
    found = list(call.private_sources)
    if caller.references and call.kind in WITH_RESULTS:
        found += caller.references.stored_by(call.server)
        if any(leaf.reference for leaf in sent.leaves):
            held = held_references(call.arguments, caller, gate)
            found += [origin for origins in held.values() for origin in origins]
    # The recipient wrote neither of these, and the server may say them back.
    unseen: list[Json] = [*sent.files.values()] if sent.origins else []
    unseen += [sent.arguments] if call.edited or call.kind is Kind.ELICITATION else []
    found += unreleased(unseen, caller, gate) if unseen else []
    found += _held(sorted(sent.writers), caller, gate) if call.kind in WITH_RESULTS else []
    return list(dict.fromkeys(found))


def of_result(call: Call, answers: list[Call], caller: Caller, gate: Gate) -> list[Origin]:
    """Those of its arguments and of the answers to its questions, and any that it repeats."""
    found = [origin for each in (call, *answers) for origin in each.private_sources]
    if caller.references and call.kind in WITH_RESULTS:
        found += _held(caller.references.echoed(call), caller, gate)
    found += [Origin(data.path, EVERY_TOOL) for data in _private_files_in(call, gate)]
    return list(dict.fromkeys(found))


def is_about_people(call: Call, gate: Gate) -> bool:
    """Whether an ended call's result holds an id, looks like rows about people, or may be such."""
    from porthole.gate.people import holds_listed_value

    if call.private_sources:
        return True
    if (read := bundled.files_read(call, gate.config)) is not None:
        return (
            bool(read) and call.name == "query" and not bundled.has_only_columns(call, gate.config)
        )
    rules = (rule for rule in gate.rules if rule.of_people)
    return _looks_like_people(call) or any(
        holds_listed_value(it, call.result_or_error) for it in rules
    )


def _private_files_in(call: Call, gate: Gate) -> list[PrivateData]:
    """The private data in a result that its server's own `to_model` does not stand for."""
    server, private = gate.config.servers.get(call.server), gate.config.private
    if not (private and server and is_local(server) and call.kind in WITH_RESULTS):
        return []
    if server.on_demand:
        read = bundled.files_read(call, gate.config)
        return [
            data
            for data in private
            if data.to_model == "never"
            and server.to_model != "never"
            and (read is None or any(path.is_relative_to(data.path) for path in read))
        ]
    others = [it for it in private if it.path not in (*server.readable, *server.exposed)]
    return _copies_in(call, server, others, gate)


def _copies_in(
    call: Call, server: ServerConfig, private: list[PrivateData], gate: Gate
) -> list[PrivateData]:
    """A copy is known by its ids. After one, so are the server's other rows about people."""
    from porthole.gate.people import holds_listed_value

    said = [call.result, call.error, call.stderr]
    found = [it for it in private if it.rule in gate.rules and holds_listed_value(it.rule, said)]
    earlier = gate.facts.get("copies", server.identity) or []
    # An id that the server was sent, and only repeats, shows no copy.
    sent = call.assessment.arguments if call.assessment else call.arguments
    if new := {it.path for it in found if not holds_listed_value(it.rule, sent)} - set(earlier):
        gate.facts.put("copies", server.identity, [*earlier, *sorted(new)])
    known = [data for data in private if data.path in earlier and data not in found]
    return found + (known if known and _looks_like_people(call) else [])


def _looks_like_people(call: Call) -> bool:
    from porthole.gate.people import is_about_people
    from porthole.results.data import data_of
    from porthole.results.tables import tables_of

    result = call.result_or_error
    return is_about_people(result, tables_of(result, data_of(result)))


def of_remark(call: Call, words: Json, caller: Caller, gate: Gate) -> list[Origin]:
    """The sources of what a server says while a call runs, such as its progress."""
    stored = caller.references.stored_by(call.server) if caller.references else []
    if words is None:
        return [*call.private_sources, *stored]
    return [*of_result(replace(call, result={"said": words}, error=""), [], caller, gate), *stored]


def held_references(arguments: JsonObject, caller: Caller, gate: Gate) -> dict[str, list[Origin]]:
    """The references in the arguments whose results the recipient may not see, with sources."""
    named = caller.references.named_in(arguments) if caller.references else {}
    held = {
        reference: _held(call.sources, caller, gate)
        for reference, call in named.items()
        if call.id not in caller.grants.released
    }
    return {reference: origins for reference, origins in held.items() if origins}


def of_people(arguments: JsonObject, caller: Caller) -> set[Origin]:
    """The sources of the rows about people that the arguments' references point into."""
    named = caller.references.named_in(arguments).values() if caller.references else ()
    return {origin for call in named if call.about_people is not False for origin in call.sources}


def unreleased(value: Json, caller: Caller, gate: Gate) -> list[Origin]:
    """Where the private values in it came from that the recipient has not been given."""
    if caller.recipient is None:
        return []
    return gate.message({"text": value}, caller.recipient).ruling.origins


def _held(origins: Iterable[Origin], caller: Caller, gate: Gate) -> list[Origin]:
    """Those of which not every result may go to the recipient. A replay has no recipient."""
    to = caller.recipient
    return [
        it for it in origins if to and not gate.releases([it], to, about_people=True).is_allowed
    ]
