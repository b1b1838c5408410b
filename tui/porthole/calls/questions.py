"""The wording of every question that the gate puts to a person."""

import json
from collections.abc import Collection

from porthole.gate.grants import origin_names
from porthole.models.calls import Actor, Call, Kind
from porthole.models.questions import Choice, Option, Question
from porthole.models.verdicts import Assessment, Leaf, Origin, Reader, Verdict
from porthole.text import one_line

_MOST_REASONS = 6


def about_call(call: Call, assessment: Assessment) -> Question:
    """For a call to a server, or an answer to one."""
    options = [Option(Choice.ONCE, "y", "once", "Send it as shown.")]
    # A grant is worth offering only if it would let this very call through.
    if assessment.options and call.actor is not Actor.HAND:
        sources = sorted(" that are also in ".join(origin_names(it)) for it in assessment.sources)
        values = f"values from {'; '.join(sources)}" if sources else "no private values"
        stays = assessment.verdict is Verdict.STAYS
        covers = f"Later calls of {one_line(call.title, 60)} too"
        covers += "." if stays else f", with {values}."
        options.append(Option(Choice.CONVERSATION, "c", f"this tool, {_span(call)}", covers))
        if stays:
            covers = f"Every tool of {call.server}, also those that write."
            options.append(Option(Choice.SERVER, "s", f"this server, {_span(call)}", covers))
    reasons = assessment.reasons or ["Step mode holds every call."]
    fate = [f"Afterwards, {assessment.fate}."] if assessment.fate else []
    reach = assessment.destination.removeprefix(call.server)
    title = f"Call {one_line(call.title, 60)}{reach}?"
    if call.kind in (Kind.ELICITATION, Kind.ROOTS):
        title = f"Send this answer to {assessment.destination}?"
    return _question(call, assessment, title, [*_few(reasons), *fate], options, editable=True)


def about_sampling(call: Call, assessment: Assessment) -> Question:
    """For a server's own request to the model."""
    title = f"Let {call.server} send this to {assessment.destination}?"
    options = [Option(Choice.ONCE, "y", "once", "Send it, and give the server the answer.")]
    return _question(call, assessment, title, _few(assessment.reasons), options, editable=True)


def about_message(call: Call, assessment: Assessment) -> Question:
    """For what the user typed to the model."""
    title = f"Send your message to {assessment.destination}?"
    options = [Option(Choice.ONCE, "y", "once", "Send it as shown. The results stay held.")]
    return _question(call, assessment, title, _few(assessment.reasons), options)


def about_request(call: Call, assessment: Assessment) -> Question:
    """For an inspected request that holds more than its call's approved arguments did."""
    title = f"Let {call.server} send this request to {assessment.destination}?"
    options = [Option(Choice.ONCE, "y", "once", "Forward it, and others with the same values.")]
    return _question(call, assessment, title, _few(assessment.reasons), options)


def about_result(
    call: Call, assessment: Assessment, reader: Reader, held: Collection[Origin], can_save: bool
) -> Question:
    """For a masked result. `held` are the tools whose results no grant covers yet."""
    from porthole.calls.summary import Summary

    summary = Summary(assessment.arguments)
    title, span = one_line(call.title, 60), _span(call)
    servers = sorted({origin.server for origin in held})
    options = [Option(Choice.ONCE, "y", "once", "Only this result.")]
    if assessment.options and set(held) == {call.origin}:
        covers = f"Every result of {title}."
        options.append(Option(Choice.CONVERSATION, "c", f"this tool, {span}", covers))
    if assessment.options and servers == [call.server]:
        covers = f"All that {call.server} returns, errors too."
        options.append(Option(Choice.SERVER, "s", f"this server, {span}", covers))
    if assessment.options and set(held) == {call.origin} and can_save and call.kind is Kind.TOOL:
        covers = "Saved in its entry, until the tool changes."
        options.append(Option(Choice.ALWAYS, "a", "this tool, always", covers))
    if servers:
        covers = f"{_capital(reader.title)} can use {' and '.join(servers)}'s results, unseen."
        options.append(Option(Choice.REFERENCE, "r", f"by reference only, {span}", covers))
    options.append(Option(Choice.DENY, "n", "no", "Hold this one back, and ask about the next."))
    taken = [origin for origin in held if origin != call.origin]
    lines = [f"It goes to {reader.name}: {reader.verdict.sign} {reader.verdict}."]
    lines += [f"It may hold values from {' and '.join(origin_names(taken))}."] if taken else []
    # The usual reason says no more than the title does.
    lines += _few([it for it in assessment.reasons if not it.endswith("until you release them.")])
    lines += ["It is flagged, since it seems to be about people."] if summary.seems_personal else []
    flagged = summary.seems_personal or bool(assessment.labels)
    question = f"Release the result of {title} to {reader.title}?"
    for_reader = f"Porthole: {question}\nTo read it first, run: porthole history {call.id}"
    return Question(
        question,
        lines + summary.lines(),
        options,
        Choice.DENY if flagged else Choice.ONCE,
        flagged,
        editable=True,
        text=summary.text,
        for_reader=for_reader,
        takes_reason=call.actor is Actor.CLAUDE,
    )


def _question(
    call: Call,
    assessment: Assessment,
    title: str,
    summary: list[str],
    options: list[Option],
    *,
    editable: bool = False,
) -> Question:
    marked = bool(assessment.labels) or any(leaf.is_unchecked for leaf in assessment.leaves)
    flagged = marked and assessment.verdict is not Verdict.STAYS
    # Only a call's arguments are the reader's own words.
    own = call.kind not in (Kind.REQUEST, Kind.MESSAGE)
    shown = [_for_reader(leaf, own and not call.edited) for leaf in assessment.leaves]
    return Question(
        title,
        summary,
        [*options, Option(Choice.DENY, "n", "no", "Nothing is sent.")],
        Choice.DENY if flagged else Choice.ONCE,
        flagged,
        editable,
        for_reader="\n".join([f"Porthole: {title}", *summary, "", *shown]).strip(),
        takes_reason=call.actor is Actor.CLAUDE and own,
    )


def _for_reader(leaf: Leaf, own: bool) -> str:
    """A leaf without what references, files and flags would give away."""
    value = f" = {json.dumps(leaf.reference or leaf.text, ensure_ascii=False)}" if own else ""
    flags = f"  ! {', '.join(leaf.labels)}" if leaf.flags else ""
    return f"{leaf.path}{value}  {leaf.phrase}{flags}" + (f"\n  {leaf.note}" if leaf.note else "")


def _few(reasons: list[str]) -> list[str]:
    more = len(reasons) - _MOST_REASONS
    return reasons[:_MOST_REASONS] + ([f"And {more:,} more."] if more > 0 else [])


def _span(call: Call) -> str:
    return "until the gateway stops" if call.actor is Actor.GATEWAY else "for this conversation"


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
