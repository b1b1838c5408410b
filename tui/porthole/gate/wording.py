"""Put a ruling into words. They may be shown to the model, so they name no value."""

import re
from collections.abc import Collection, Iterable
from pathlib import PurePath

from porthole.gate import globs
from porthole.gate.flows import (
    CallFlow,
    Finding,
    Flow,
    Found,
    GivenBy,
    Grant,
    Lasts,
    Policy,
    Reason,
    Ruling,
    SamplingFlow,
    To,
    Why,
)
from porthole.models.calls import Actor
from porthole.models.verdicts import Decision, Origin, Recipient, Verdict

FOR_THE_CONVERSATION = "you, for this conversation"
_ACTORS = {
    Actor.CLAUDE: "the model",
    Actor.GATEWAY: "the gateway's client",
    Actor.REPLAY: "a replay",
}
_DEFAULTS = {
    Why.BY_HAND: "you, by hand",
    Why.CONFIGURED_ROOTS: "roots in the configuration",
    Why.SEALED_AND_READ_ONLY: "default: read-only on a sealed server",
    Why.RECIPIENT_STAYS: "default: the model has no way out",
    Why.SHARED_COLUMNS: "share_columns = true in the configuration",
    Why.TYPED: "you",
}


def allowed_by(ruling: Ruling, policy: Policy, joint: str = " and ") -> str:
    """Who or what allows the flow. Empty if it is not allowed."""
    if not ruling.is_allowed:
        return ""
    # That the user typed it says nothing of who released a value in it.
    reasons = [it for it in ruling.reasons if it.why is not Why.TYPED] or ruling.reasons
    return joint.join(dict.fromkeys(_giver(reason, policy) for reason in reasons))


def _giver(reason: Reason, policy: Policy) -> str:
    if reason.why is Why.TO_MODEL_ALLOW:
        if (server := min(reason.origins).server) not in policy.private:
            return f"default: {server} is not private"
        return f'to_model = "allow" for {server} in the configuration'
    if not (grant := reason.grant):
        return _DEFAULTS[reason.why]
    if grant.given_by is GivenBy.ANSWER:
        return "you, once" if grant.lasts is Lasts.ONE_RESULT else FOR_THE_CONVERSATION
    return grant.written + " in the configuration" * (grant.given_by is GivenBy.ENTRY)


def sentences(flow: Flow, ruling: Ruling, recipient: str = "the model") -> list[str]:
    """Why the flow is asked about or denied. `recipient` says who would get it."""
    reasons = () if ruling.is_allowed else ruling.reasons
    return list(dict.fromkeys(sentence(flow, reason, recipient) for reason in reasons))


def sentence(flow: Flow, reason: Reason, recipient: str = "the model") -> str:
    found, tools = reason.found, " and ".join(origin_names(reason.origins))
    server = flow.server if isinstance(flow, SamplingFlow) else ""
    server = source_name(min(reason.origins).server) if reason.origins else server
    match reason.why:
        case Why.FINDING if isinstance(found, Finding):
            return {
                Found.DENY_RULE: f"{found.argument} {found.detail}, which denies it.",
                Found.CREDENTIAL_FILE: "An argument names a store of credentials.",
                Found.UNREAD: f"It cannot be checked whole. {found.detail}",
            }.get(found.kind, f"{found.argument} {found.detail}.")
        case Why.NOT_GRANTED if isinstance(flow, CallFlow):
            how = {
                Verdict.STAYS: " and is not marked read-only",
                Verdict.MAY_LEAVE: ", and its arguments may leave this machine",
                Verdict.LEAVES: ", and its arguments leave this machine",
            }
            return f"It comes from {_ACTORS[flow.actor]}{how[flow.verdict]}."
        case Why.GRANT_EXPIRED if isinstance(flow, CallFlow):
            return "Its definition or destination has changed since you allowed it."
        case Why.PRIVATE_VALUE if found:
            return f"{found.argument} holds a value from {tools}{found.detail}."
    return {
        Why.GRANT_EXPIRED: f"{tools} has changed since you allowed its results.",
        Why.UNRELEASED_VALUE: (
            f"Your message holds a value from {tools}, which is not released to {recipient}."
        ),
        Why.HELD: f"The results of {server} are held until you release them.",
        Why.ABOUT_PEOPLE: "It may hold rows about people, and those ask every time.",
        Why.SAMPLING: f"{server} asks to send this to {recipient}.",
        Why.TO_MODEL_NEVER: f'{server} has to_model = "never".',
        Why.BY_REFERENCE_ONLY: f"The results of {server} go by reference only.",
        Why.SAMPLING_OFF: f"Sampling is off for {server}.",
    }[reason.why]


def options(ruling: Ruling, servers: Collection[str]) -> list[str]:
    """The command-line options that would allow the flow. Empty if no grant can."""
    needed = [reason.needs[0] for reason in ruling.reasons] if ruling.is_grantable else []
    return list(dict.fromkeys(_option(grant, servers) for grant in needed))


def _option(grant: Grant, servers: Collection[str]) -> str:
    if isinstance(grant.destination, Origin):
        return globs.option("--allow", globs.glob_of(grant.destination, servers))
    name = "--to-model" if grant.destination is To.RECIPIENT else "--allow-from"
    tool = min(grant.source)
    is_named = _is_plain(tool.tool)
    return globs.option(
        name, globs.glob_of(tool, servers) if is_named else globs.literal(tool.server)
    )


def result_policy(ruling: Ruling, recipient: Recipient) -> str:
    """What happens to a result, such as: its result goes to Anthropic if you release it"""
    if recipient.verdict is Verdict.STAYS:
        return f"its result goes to {recipient.name}, and stays on this machine"
    return {
        Decision.ALLOW: f"its result goes to {recipient.name}",
        Decision.ASK: f"its result goes to {recipient.name} if you release it",
        Decision.DENY: f"its result is held back from {recipient.title}",
    }[ruling.decision]


def origin_names(origins: Iterable[Origin]) -> list[str]:
    names = (
        f"{it.server} › {it.tool}" if _is_plain(it.tool) else source_name(it.server)
        for it in origins
    )
    return sorted(set(names))


def source_name(server: str) -> str:
    """A server's name, or words for a private path, which stands in its place in an origin."""
    return f'the private data "{PurePath(server).name}"' if server.startswith("/") else server


def _is_plain(name: str) -> bool:
    """A resource's URI is not, and may itself be private."""
    return re.fullmatch(r"[\w.-]+", name) is not None
