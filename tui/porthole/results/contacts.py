"""What a watched server did on the network during a call, host by host."""

from collections.abc import Iterable

from porthole.models.servers import Contact, Outcome
from porthole.text import counted

UNREAD = "host seen, contents unread"
# How the proxy's note begins to say that it could not connect.
_UNSENT = "Nothing was sent:"
_VERBS = {
    Outcome.REFUSED: "refused",
    Outcome.FORWARDED: "contacted",
    Outcome.REHEARSED: "would contact",
}


def place(contact: Contact) -> str:
    if contact.port in (80, 443):
        return contact.host
    host = f"[{contact.host}]" if ":" in contact.host else contact.host
    return f"{host}:{contact.port}"


def summary(contacts: Iterable[Contact]) -> list[str]:
    """One line for each host and outcome, refusals first."""
    return [line for _, line in by_outcome(contacts)]


def by_outcome(contacts: Iterable[Contact]) -> list[tuple[Outcome, str]]:
    groups: dict[tuple[Outcome, str, bool], list[Contact]] = {}
    for contact in sorted(contacts, key=lambda contact: contact.outcome != Outcome.REFUSED):
        failed = contact.outcome is Outcome.FORWARDED and _UNSENT in contact.note
        groups.setdefault((contact.outcome, place(contact), failed), []).append(contact)
    lines = []
    for (outcome, host, failed), group in groups.items():
        notes = list(dict.fromkeys(contact.note for contact in group if contact.note))
        facts = []
        if outcome != Outcome.REFUSED and not failed:
            read = sum(bool(contact.method) for contact in group)
            unsaid = read < len(group) and UNREAD not in " ".join(notes).lower()
            facts = [counted(read, "request")] * bool(read) + [UNREAD] * unsaid
        verb, said = "could not reach" if failed else _VERBS[outcome], "; ".join(facts + notes)
        lines.append((outcome, f"{verb} {host}{': ' * bool(said)}{said}"))
    return lines
