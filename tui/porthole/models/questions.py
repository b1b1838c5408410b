"""What a person is asked, as plain data. Front ends show it and add no wording of their own."""

from dataclasses import dataclass
from enum import StrEnum


class Choice(StrEnum):
    ONCE = "once"
    # This tool, and this server, for the conversation.
    CONVERSATION = "conversation"
    SERVER = "server"
    # Saved in the server's entry.
    ALWAYS = "always"
    # The recipient gets a reference in place of each of this server's results.
    REFERENCE = "reference"
    # The same, with the names and types of their columns.
    COLUMNS = "columns"
    DENY = "deny"

    @property
    def is_yes(self) -> bool:
        return self not in (Choice.REFERENCE, Choice.COLUMNS, Choice.DENY)


@dataclass(frozen=True)
class Option:
    choice: Choice
    # The letter that gives it on a terminal.
    key: str
    label: str
    # What giving it will cover, in a sentence.
    covers: str = ""


@dataclass
class Question:
    title: str
    # With the title and the options, it fits a terminal of 24 lines.
    summary: list[str]
    options: list[Option]
    default: Choice = Choice.DENY
    # It is about something private, and must not look like a routine question.
    flagged: bool = False
    editable: bool = False
    # The whole of a result. Where it is set, the summary stands in for the assessment's leaves.
    text: str = ""
    # The wording for a question that is put through the recipient. It holds nothing held back.
    for_recipient: str = ""
    # Whether a reason for a refusal would be passed on.
    takes_reason: bool = False

    def option(self, choice: Choice) -> Option | None:
        return next((option for option in self.options if option.choice is choice), None)
