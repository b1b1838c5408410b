"""The wording of every question that the gate puts to a person."""

import json

from porthole.gate.flows import Why
from porthole.gate.gate import Checked
from porthole.gate.wording import origin_names, sentence, source_name
from porthole.models.calls import Actor, Call, Kind
from porthole.models.questions import Choice, Option, Question
from porthole.models.verdicts import Assessment, Leaf, Recipient, Verdict
from porthole.text import one_line

_MOST_REASONS = 6


def about_call(call: Call, checked: Checked) -> Question:
    """For a call to a server, or an answer to one."""
    assessment, answers = checked.assessment, checked.answers
    options = [Option(Choice.ONCE, "y", "once", "Send it as shown.")]
    if answers:
        named = (origin_names(it.source) for it in answers[Choice.CONVERSATION] if it.source)
        sources = sorted(map(" that are also in ".join, named))
        values = f"values from {'; '.join(sources)}" if sources else "no private values"
        limit = "." if assessment.verdict is Verdict.STAYS else f", with {values}."
        covers = f"Later calls of {one_line(call.title, 60)} too{limit}"
        options.append(Option(Choice.CONVERSATION, "c", f"this tool, {_span(call)}", covers))
        covers = f"Every tool of {call.server}, also those that write{limit}"
        wide = Option(Choice.SERVER, "s", f"this server, {_span(call)}", covers)
        options.insert(len(options) if sources else 0, wide)
    summary = _few(assessment.reasons or ["Step mode asks about every call."])
    summary += [f"Afterwards, {assessment.result_policy}."] if assessment.result_policy else []
    title = f"Call {one_line(call.title, 60)}{assessment.destination.removeprefix(call.server)}?"
    if call.kind is Kind.SAMPLING:
        title = f"Let {call.server} send this to {assessment.destination}?"
        options = [Option(Choice.ONCE, "y", "once", "Send it, and give the server the answer.")]
    elif call.kind in (Kind.ELICITATION, Kind.ROOTS):
        title = f"Send this answer to {assessment.destination}?"
    question = _question(assessment, title, summary, options, show_values=not call.edited)
    question.editable, question.takes_reason = True, call.actor is Actor.CLAUDE
    return question


def about_message(checked: Checked) -> Question:
    """For what the user typed to the model."""
    title = f"Send your message to {checked.assessment.destination}?"
    options = [Option(Choice.ONCE, "y", "once", "Send it as shown. The results stay held.")]
    return _question(checked.assessment, title, _few(checked.assessment.reasons), options)


def about_request(server: str, checked: Checked) -> Question:
    """For an inspected request that holds more than its call's approved arguments did."""
    title = f"Let {server} send this request to {checked.assessment.destination}?"
    options = [Option(Choice.ONCE, "y", "once", "Forward it, and others with the same values.")]
    return _question(checked.assessment, title, _few(checked.assessment.reasons), options)


def about_result(call: Call, checked: Checked, recipient: Recipient, can_save: bool) -> Question:
    """For a masked result."""
    from porthole.calls.summary import Summary

    assessment, answers, held = checked.assessment, checked.answers, checked.ruling.origins
    summary = Summary(assessment.arguments)
    title, span = one_line(call.title, 60), _span(call)
    options = [Option(Choice.ONCE, "y", "once", "Only this result.")]
    if Choice.SERVER in answers:
        covers = "Rows about people will still ask."
        wide = Option(Choice.SERVER, "s", f"this server, {span}", covers)
        options.insert(1 if call.about_people else 0, wide)
        options.append(Option(Choice.CONVERSATION, "c", f"this tool, {span}"))
        if can_save and call.kind is Kind.TOOL:
            covers = "Saved in its entry."
            options.append(Option(Choice.ALWAYS, "a", "this tool, always", covers))
    if Choice.REFERENCE in answers:
        servers = " and ".join(sorted({source_name(origin.server) for origin in held}))
        covers = f"{_capital(recipient.title)} can use {servers}, unseen."
        options.append(Option(Choice.REFERENCE, "r", f"by reference only, {span}", covers))
        covers = "By reference, with the names and types of columns."
        options.append(Option(Choice.COLUMNS, "o", "columns only", covers))
    options.append(Option(Choice.DENY, "n", "no", "Hold this one back, and ask about the next."))
    others = [origin for origin in held if origin != call.origin]
    made_by = (
        f"{call.title} {json.dumps(call.arguments, ensure_ascii=False) * bool(call.arguments)}"
    )
    lines = [f"From: {one_line(made_by, 66)}"]
    lines += [f"It goes to {recipient.name}: {recipient.verdict.sign} {recipient.verdict}."]
    lines += [f"It may hold values from {' and '.join(origin_names(others))}."] if others else []
    # The usual reason says no more than the title does.
    unusual = (it for it in checked.ruling.reasons if it.why not in (Why.HELD, Why.ABOUT_PEOPLE))
    lines += _few(list(dict.fromkeys(sentence(checked.flow, it) for it in unusual)))
    lines += ["It may hold rows about people, and those ask every time."] * bool(call.about_people)
    flagged = bool(call.about_people) or bool(assessment.labels)
    question = f"Release the result of {title} to {recipient.title}?"
    for_recipient = f"Porthole: {question}\nTo read it first, run: porthole history {call.id}"
    return Question(
        question,
        lines + summary.lines(),
        options,
        Choice.DENY if flagged else Choice.ONCE,
        flagged,
        editable=True,
        text=summary.text,
        for_recipient=for_recipient,
        takes_reason=call.actor is Actor.CLAUDE,
    )


def _question(
    assessment: Assessment,
    title: str,
    summary: list[str],
    options: list[Option],
    *,
    show_values: bool = False,
) -> Question:
    """With `show_values`, the recipient wrote the values, so its copy of the question has them."""
    marked = bool(assessment.labels) or any(leaf.unchecked for leaf in assessment.leaves)
    flagged = marked and assessment.verdict is not Verdict.STAYS
    shown = [_for_recipient(leaf, show_values) for leaf in assessment.leaves]
    return Question(
        title,
        summary,
        [*options, Option(Choice.DENY, "n", "no", "Nothing is sent.")],
        Choice.DENY if flagged else Choice.ONCE,
        flagged,
        for_recipient="\n".join([f"Porthole: {title}", *summary, "", *shown]).strip(),
    )


def _for_recipient(leaf: Leaf, own: bool) -> str:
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
