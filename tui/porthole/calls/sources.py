"""Work out which held results have reached a call. Its own result is then held too.

Each function returns what it finds. Only `Calls.run` writes that into the call.
"""

from collections.abc import Iterable
from dataclasses import replace

from porthole.calls.caller import Caller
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
    return list(dict.fromkeys(found))


def of_remark(call: Call, words: Json, caller: Caller, gate: Gate) -> list[Origin]:
    """The same for what a server says while a call runs, such as its progress."""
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
