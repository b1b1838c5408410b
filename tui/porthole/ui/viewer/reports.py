"""Pages about a call: how it ended, what it carried, and what a rehearsal would have sent."""

from collections.abc import Callable, Iterable, Sequence

from textual.content import Content

from porthole.calls.rehearsal import conclusive, summary
from porthole.config.entries import LOG_LEVELS
from porthole.connections.tracebacks import Cause
from porthole.models.calls import Call, CallState
from porthole.models.servers import Contact, LogLine, Outcome
from porthole.results import contacts
from porthole.results.amounts import duration
from porthole.results.content import as_text, pretty
from porthole.text import counted, one_line, visible, when
from porthole.ui.pane import clickable
from porthole.ui.verdicts import (
    FAINT,
    highlighted,
    leaf_line,
    shared_leaf,
    verdict_badge,
    verdict_phrase,
)

GOOD, BAD, UNSURE = "$text-success", "$text-error", "$text-warning"
# A sign, a colour, and what the state means where its name does not say.
STATES = {
    CallState.NEW: ("·", FAINT, ""),
    CallState.WAITING: ("‖", UNSURE, "Waiting for approval. Nothing has been sent."),
    CallState.RUNNING: ("◌", "$text-primary", ""),
    CallState.DONE: ("✓", GOOD, ""),
    CallState.ERROR: ("✗", BAD, ""),
    CallState.INVALID: ("✗", BAD, "Not sent."),
    CallState.DENIED: ("⊘", BAD, "Not sent."),
    CallState.CANCELLED: ("⊘", FAINT, "Cancelled before it was sent."),
    CallState.UNREACHABLE: ("✗", BAD, ""),
    CallState.INTERRUPTED: ("!", UNSURE, "Stopped after it was sent, so it may have run."),
}
UNSENT = (CallState.INVALID, CallState.DENIED, CallState.CANCELLED)
MOST_LEAVES = 200
MOST_REQUESTS = 100
LEVELS = {"debug": FAINT, "warning": UNSURE} | dict.fromkeys(LOG_LEVELS[4:], BAD)

# `Workspace.carried`: the arguments of a call that are recognised in one of its requests.
Carried = Callable[[Call, Contact], Iterable[str]]


def said(text: str, style: str = "") -> Content:
    return Content.styled(visible(text), style)


def state_badge(state: CallState) -> Content:
    sign, colour, _ = STATES[state]
    return Content.styled(f"{sign} {state}", colour)


def facts(**values: str | Content) -> list[Content]:
    """A line for each value that is not empty."""
    return [
        said(name.replace("_", " ").ljust(11), FAINT)
        + (said(value) if isinstance(value, str) else value)
        for name, value in values.items()
        if value
    ]


def section(heading: str, lines: list[Content]) -> list[Content]:
    return [Content(), said(heading, "bold"), *lines] if lines else []


def page(lines: list[Content]) -> Content:
    return Content("\n").join(lines)


def notices(call: Call) -> list[Content]:
    """What has to be read beside the result: refused hosts first."""
    hosts = [
        said(f"⊘ {line}", BAD) if outcome is Outcome.REFUSED else said(f"↗ {line}", UNSURE)
        for outcome, line in contacts.by_outcome(call.contacts)
    ]
    # A result that breaks its own schema is kept, beside the error.
    faulty = call.error and call.result is not None and not call.result.get("isError")
    errors = [said(f"✗ {call.error}", BAD)] if faulty else []
    return errors + hosts + [said(f"! {warning}", UNSURE) for warning in call.warnings]


def changes(differences: list[str]) -> list[Content]:
    """How a repeated call's result differs from its last."""
    lines = [said(f"± {line}", "$text-accent") for line in differences]
    return lines or [said("= The same result as before the save.", FAINT)]


def standard_error(call: Call) -> list[Content]:
    """What a failed call's server wrote meanwhile, unless its error quotes that already."""
    text = "\n".join(map(str.rstrip, call.stderr.rstrip().split("\n")))
    unsaid = any(line.strip() not in call.error for line in text.split("\n"))
    return section("Standard error during this call", [said(text)] * unsaid)


def logged(lines: Iterable[LogLine]) -> list[Content]:
    shown = (
        said(f"{line.level}: " * bool(line.level), LEVELS.get(line.level, FAINT)) + said(line.text)
        for line in lines
    )
    return section("Logged meanwhile", list(shown))


def headline(cause: Cause | None, edit_key: str) -> list[Content]:
    """What went wrong and where, to be read before all else."""
    if cause is None:
        return []
    lines = [said(cause.message, f"bold {BAD}")]
    if cause.path:
        place = Content.assemble(said(cause.place, "bold"), (f"  ({edit_key} opens it)", FAINT))
        code = visible(cause.code)
        lines.append(clickable(place, "screen.edit_source"))
        lines += [Content(f"  {code}").stylize("$text-accent")] * bool(code)
    return [*lines, Content()]


def ending(call: Call, cause: Cause | None = None) -> list[Content]:
    """Why a call has no result, without a `cause` that has been said already."""
    _, colour, meaning = STATES[call.state]
    if call.problems and call.state is CallState.INVALID:
        meaning = "Not sent: the arguments do not fit the schema."
    problems = [f"{p.path}: {p.message}" if p.path else p.message for p in call.problems]
    judged = call.assessment if call.state in (CallState.WAITING, CallState.DENIED) else None
    reasons = [reason for reason in judged.reasons if reason not in call.error] if judged else []
    lines = [said(meaning, colour)] if meaning else []
    error = cause.taken_from(call.error) if cause else call.error
    lines += [said(error)] if error and not problems else []
    return lines + [said(f"• {text}") for text in problems + reasons] + standard_error(call)


def arguments(call: Call) -> list[Content]:
    if call.assessment is None:
        return [said(pretty(call.arguments))] if call.arguments else []
    leaves = call.assessment.leaves
    shared = shared_leaf(leaves)
    lines = [verdict_phrase(shared)] if shared else []
    for leaf in leaves[:MOST_LEAVES]:
        path = Content.styled(one_line(leaf.path), "$text-primary")
        lines.append(path + ": " + highlighted(leaf))
        lines += ["  " + line for line in leaf_line(leaf).split()[bool(shared) :]]
    if len(leaves) > MOST_LEAVES:
        lines.append(said(f"and {len(leaves) - MOST_LEAVES:,} more", FAINT))
    return lines


def sent_verdict(call: Call) -> Content:
    """Empty for a call that was never sent."""
    judged = None if call.state in UNSENT else call.assessment
    return verdict_badge(judged.worst_verdict) if judged else Content()


def details(
    call: Call, carried: Carried, changed: Sequence[Content] = (), log: Iterable[LogLine] = ()
) -> Content:
    """The Call view: how it ended, its arguments, and what it did on the network."""
    # The arguments have their own verdicts.
    verdict = Content() if call.assessment and call.assessment.leaves else sent_verdict(call)
    outcome = [state_badge(call.state), said(duration(call.seconds), FAINT), verdict]
    lines = [said(call.title, "bold"), Content("  ").join(filter(None, outcome)), *ending(call)]
    lines += section("Changes", list(changed))
    lines += section("Arguments", arguments(call)) + section("Hosts and warnings", notices(call))
    lines += _requests(call, [contact for contact in call.contacts if contact.method], carried)
    lines += logged(log)
    record = facts(
        started=when(call.started),
        made_by=call.actor + ", and edited before it was sent" * call.edited,
        meant_for=call.assessment.destination if call.assessment else "",
        afterwards=call.assessment.result_policy if call.assessment else "",
        allowed_by=call.allowed_by,
        id=call.id,
    )
    return page([*lines, Content(), *record])


def rehearsal(call: Call, carried: Carried) -> Content:
    """What a rehearsal showed, then each request that the copy tried."""
    lines = [said(summary(call), "" if conclusive(call) else UNSURE)]
    lines += _requests(call, call.contacts, carried) + section("Arguments", arguments(call))
    answer = as_text(call.result)[:2000] if conclusive(call) else ""
    lines += section("Warnings", [said(warning, UNSURE) for warning in call.warnings])
    lines += section("The copy's answer, with no network", [said(answer, FAINT)] * bool(answer))
    return page(lines)


def _requests(call: Call, found: list[Contact], carried: Carried) -> list[Content]:
    lines = []
    for number, contact in enumerate(found[:MOST_REQUESTS], 1):
        heading = f"{number}. {contact.method or 'Connection'} to {contacts.place(contact)}"
        refused = " (refused)" * (contact.outcome is Outcome.REFUSED)
        request = _request(contact, list(carried(call, contact)))
        lines += section(heading + refused, [line for line in request if line])
    if len(found) > MOST_REQUESTS:
        lines.append(said(f"and {counted(len(found) - MOST_REQUESTS, 'more request')}", FAINT))
    return lines


def _request(contact: Contact, paths: list[str]) -> list[Content]:
    """A request, after the arguments that it carries and what the gate made of it."""
    note = said(contact.note, FAINT)
    if not contact.method:
        return [said(f"? {contacts.UNREAD}: any argument may be in it", UNSURE), note]
    unseen = said("? no argument was recognised in it", UNSURE)
    headers = "; ".join(f"{name}: {value}" for name, value in contact.headers)
    # A contact has lost its secrets by now, so a secret argument would not be recognised.
    if any("[secret:" in part for part in (contact.url, contact.body, headers)):
        paths.append("a secret")
    carries = said(f"↗ carries {', '.join(paths)}", BAD)
    flags = f"⚑ {', '.join(contact.flags)}" * bool(contact.flags)
    judged = [flags, f"decision: {contact.decision}" * (contact.decision not in ("", "allow"))]
    first = [carries if paths else unseen, said("  ".join(filter(None, judged)), BAD)]
    rest = [said(contact.url, "$text-primary"), note, said(contact.body), said(headers, FAINT)]
    return first + rest
