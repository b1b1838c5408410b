"""What a panel asks of the screen around it."""

from dataclasses import dataclass

from textual.message import Message

from porthole.models.calls import Call, CallSummary
from porthole.models.plain import Json


@dataclass
class AboutCall(Message):
    call: Call


class OpenInForm(AboutCall):
    """Open the call's tool, resource or prompt, with its arguments filled in."""


class RunAgain(AboutCall):
    """Make a new call by hand, with the same arguments."""


class WriteTest(AboutCall):
    """Add the call to the project's tests."""


class ShowCall(AboutCall):
    """Show the call in the Result tab."""


@dataclass
class CallForgotten(Message):
    """The store no longer has the call, nor its conversation."""

    call: CallSummary


@dataclass
class ValuePicked(Message):
    """Put a value from a result into a form."""

    value: Json
