"""What a panel asks of the screen around it."""

from dataclasses import dataclass

from textual.message import Message

from porthole.models.calls import Call, CallSummary
from porthole.models.plain import Json


@dataclass
class OpenInForm(Message):
    """Open the call's tool, resource or prompt, with its arguments filled in."""

    call: Call


@dataclass
class RunAgain(Message):
    """Make a new call by hand, with the same arguments."""

    call: Call


@dataclass
class WriteTest(Message):
    """Add the call to the project's tests."""

    call: Call


@dataclass
class ShowCall(Message):
    """Show the call in the Result tab."""

    call: Call


@dataclass
class CallForgotten(Message):
    """The store no longer has the call, nor its conversation."""

    call: CallSummary


@dataclass
class ValuePicked(Message):
    """Put a value from a result into a form."""

    value: Json
