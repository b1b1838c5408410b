"""Put a reply together from the events of its stream."""

from collections import defaultdict

from porthole.agent.events import Ending, Usage
from porthole.agent.messages.markup import has_markup, split_thinking
from porthole.errors import PortholeError
from porthole.models.plain import JsonObject
from porthole.schema.values import read_json
from porthole.text import one_line

# Reasons for stopping: after an answer, before its end, and with more to come.
FINAL = ("end_turn", "stop_sequence")
CUT, PAUSED = "max_tokens", "pause_turn"
GOING_ON = ("tool_use", PAUSED)
_SEARCH_RESULT = "tool_search_tool_result"
_PIECES = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class ModelError(PortholeError):
    """A request brought no usable reply."""

    def __init__(self, message: str, ending: Ending, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.ending = ending
        self.exit_code = ending.exit_code
        # None if sending it again would not help. Zero if the API names no time.
        self.retry_after = retry_after


class StaleThinking(ModelError):
    """The API no longer accepts the thinking blocks in the history."""


class WrongThinking(ModelError):
    """The model takes the other form of the `thinking` setting."""


class NotConnected(ModelError):
    """No connection was made, so nothing of the request went."""


class ModelReply:
    def __init__(self) -> None:
        # "text" or "thinking", and a new piece of it, for whoever shows the reply to take away.
        self.unshown: list[tuple[str, str]] = []
        self.model = ""
        self.stop_reason = ""
        self.explanation = ""
        # What the user should know of this reply, though it is used.
        self.warning = ""
        # With this, text that starts like markup is shown only by `remove_markup`.
        self.may_have_markup = False
        self._held = False
        self._shown: dict[str, list[str]] = {"text": [], "thinking": []}
        self._counts: JsonObject = {}
        self._blocks: dict[int, JsonObject] = {}
        self._pieces: dict[int, dict[str, list[str]]] = {}

    @property
    def text(self) -> str:
        return "".join(self._shown["text"])

    @property
    def thinking(self) -> str:
        return "".join(self._shown["thinking"])

    @property
    def usage(self) -> Usage:
        names = ("input", "output", "cache_read_input", "cache_creation_input")
        return Usage(*(int(self._counts.get(f"{name}_tokens", 0)) for name in names))

    def take(self, event: JsonObject) -> None:
        match event:
            case {"type": "message_start", "message": dict(start)}:
                self.model = start.get("model", "")
                self._count(start)
            case {"type": "content_block_start", "index": index, "content_block": dict(block)}:
                if block["type"] == "tool_use":
                    # Some servers leave out an empty input, or give all calls one id.
                    block.setdefault("input", {})
                    if any(each.get("id") == block.get("id") for each in self._blocks.values()):
                        block["id"] = f"{block.get('id')}_{index}"
                self._blocks[index], self._pieces[index] = block, defaultdict(list)
                if block["type"] in self._shown:
                    self._add(index, block["type"], block.get(block["type"]) or "")
            case {"type": "content_block_delta", "index": index, "delta": dict(delta)}:
                if key := _PIECES.get(delta["type"]):
                    self._add(index, key, delta[key])
            case {"type": "message_delta", "delta": dict(delta)}:
                self.stop_reason = delta.get("stop_reason") or self.stop_reason
                self.explanation = (delta.get("stop_details") or {}).get("explanation") or ""
                self._count(event)
                # Some servers give the same reason with and without a call.
                if self.stop_reason in (*FINAL, "tool_use"):
                    calls = any(block["type"] == "tool_use" for block in self._blocks.values())
                    if calls != (self.stop_reason == "tool_use"):
                        self.stop_reason = "tool_use" if calls else "end_turn"

    def content(self) -> list[JsonObject]:
        """The blocks to send back. A tool's input may be cut short unless the reply asks for it."""
        blocks = [self._whole(index) for index in self._blocks if self._is_kept(index)]
        return [block for block in blocks if block["type"] != "text" or block["text"].strip()]

    def tool_uses(self) -> list[JsonObject]:
        return [block for block in self.content() if block["type"] == "tool_use"]

    def searches(self) -> list[list[str]]:
        """The names that each of its tool searches found."""
        found = (b.get("content", {}) for b in self.content() if b["type"] == _SEARCH_RESULT)
        return [[tool["tool_name"] for tool in each.get("tool_references", ())] for each in found]

    def remove_markup(self, tools: list[str]) -> None:
        """Take thinking out of the text. Raise ModelError if what is left is not an answer.

        A call that is written as text is never run, since the model may be quoting a result.
        """
        thinking, text = split_thinking(self.text)
        if self.stop_reason in FINAL and (has_markup(text, tools) or not text.strip()):
            what = "the model's own markup" if text.strip() else "empty"
            raise ModelError(
                f"The reply was {what}, and no tool was run. If the model meant to call one, its"
                " server did not read the call: check its chat template.",
                Ending.FAILED,
                retry_after=0,
            )
        if text != self.text:
            self._shown["text"] = [text]
            self._shown["thinking"].append(thinking)
            for index in (i for i, block in self._blocks.items() if block["type"] == "text"):
                self._pieces[index]["text"], text = [text], ""
        if self._held:
            self.unshown += [("thinking", thinking), ("text", self.text)]

    def require_usable(self) -> None:
        """Raise ModelError unless the conversation can go on from this reply."""
        if self.stop_reason == "model_context_window_exceeded":
            raise ModelError("", Ending.CONTEXT_FULL)
        if self.stop_reason == "refusal":
            text = f"The model declined to answer. {self.explanation}".strip()
            raise ModelError(f"{text} Your next question goes without this turn.", Ending.REFUSED)
        if self.stop_reason not in (*FINAL, *GOING_ON, CUT):
            raise ModelError(f"The reply ended with {one_line(self.stop_reason)}.", Ending.FAILED)
        said = any(block["type"] in ("text", "tool_use") for block in self.content())
        if not said and self.stop_reason not in (CUT, PAUSED):
            raise ModelError("The reply was empty.", Ending.FAILED)

    def _is_kept(self, index: int) -> bool:
        kind = self._blocks[index]["type"]
        if self.stop_reason == PAUSED:
            return bool(kind != "tool_use")
        return self.stop_reason in (*FINAL, "tool_use") or kind == "text"

    def _whole(self, index: int) -> JsonObject:
        block = self._blocks[index] | {k: "".join(v) for k, v in self._pieces[index].items()}
        if source := block.pop("partial_json", ""):
            try:
                given = read_json(source)
                block["input"] = read_json(given) if isinstance(given, str) else given
            except (ValueError, RecursionError):
                block["input"] = None
        match block:
            case {"type": "tool_use", "id": str(), "name": str(), "input": dict()}:
                return block
            case {"type": "tool_use"}:
                text = "The call of a tool was malformed, so no tool was run."
                raise ModelError(text, Ending.FAILED, retry_after=0)
        return block

    def _add(self, index: int, key: str, piece: str) -> None:
        pieces = self._pieces[index][key]
        shown = self._shown.get(key)
        if piece and shown is not None:
            starts_a_block = shown and not any(pieces)
            if key == "text" and self.may_have_markup and not any(map(str.strip, shown)):
                self._held = piece.lstrip().startswith(("<", "{"))
            shown.append(f"\n\n{piece}" if starts_a_block else piece)
            if not (self._held and key == "text"):
                self.unshown.append((key, shown[-1]))
        pieces.append(piece)

    def _count(self, holder: JsonObject) -> None:
        self._counts |= {k: v for k, v in (holder.get("usage") or {}).items() if v is not None}
