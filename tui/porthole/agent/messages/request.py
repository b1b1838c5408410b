"""The messages that the model sees, rebuilt from a conversation's log.

Any item may carry `messages`, which are appended. Only `rebase` and `shorten` items change
earlier ones. So a request's exact bytes follow from the items before it, and are not stored.
"""

from collections.abc import Iterable

from porthole.agent.messages.content import encode, text_block, texts
from porthole.models.plain import JsonObject

Item = tuple[str, JsonObject]

MOST_PICTURES = 100
_THINKING = ("thinking", "redacted_thinking")
_SEARCHES = ("server_tool_use", "tool_search_tool_result")
_STUB = 300


class ModelRequest:
    def __init__(self, items: Iterable[Item] = ()) -> None:
        self.setup: JsonObject = {}
        self.messages: list[JsonObject] = []
        # Each is encoded once, so that a step costs no more in a long conversation.
        self._encoded: list[bytes] = []
        self._head = b""
        self._pictures = 0
        for kind, data in items:
            self.apply(kind, data)

    @property
    def pictures_left(self) -> int:
        return MOST_PICTURES - self._pictures

    @property
    def size(self) -> int:
        return sum(map(len, self._encoded))

    @property
    def paused(self) -> bool:
        """Whether the last word is the model's."""
        return bool(self.messages) and self.messages[-1]["role"] == "assistant"

    def apply(self, kind: str, data: JsonObject) -> None:
        if kind == "setup":
            self.setup, self._head = data, encode(data)[:-1]
        elif kind == "rebase":
            self._replace([_unbound(message, data["keep_thinking"]) for message in self.messages])
        elif kind == "shorten":
            self._replace(self.shortened())
        for message in data.get("messages", ()):
            self._append(message)

    def body(self) -> bytes:
        return b"".join((self._head, b',"messages":[', b",".join(self._encoded), b"]}"))

    def shortened(self) -> list[JsonObject]:
        """The messages in half the room, if cutting long blocks, oldest first, can do that."""
        excess = self.size // 2
        messages = [_unbound(message, keep_thinking=False) for message in self.messages]
        # Results can be fetched again, so they go before what anyone said.
        for kinds in (("tool_result", "image"), ("text",)):
            for message in messages:
                for index, block in enumerate(message["content"]):
                    if excess > 0 and block["type"] in kinds:
                        saved = len(encode(block)) - len(encode(stub := _stub(block)))
                        if saved > 0:
                            message["content"][index] = stub
                            excess -= saved
        return messages

    def _replace(self, messages: list[JsonObject]) -> None:
        self.messages, self._encoded, self._pictures = [], [], 0
        for message in messages:
            self._append(message)

    def _append(self, message: JsonObject) -> None:
        if not message["content"]:
            return
        self._pictures += _count_pictures(message["content"])
        encoded = encode(message["content"])[1:-1]
        if self.messages and self.messages[-1]["role"] == message["role"]:
            self.messages[-1]["content"] += message["content"]
            self._encoded[-1] = b"%b,%b]}" % (self._encoded[-1][:-2], encoded)
        else:
            self.messages.append({"role": message["role"], "content": list(message["content"])})
            self._encoded.append(b'{"role":%b,"content":[%b]}' % (encode(message["role"]), encoded))


def _unbound(message: JsonObject, keep_thinking: bool) -> JsonObject:
    """Without the blocks that hold only under the setup that they were made in.

    Newer models tie thinking to the tools and all earlier text, but let it be left out from the
    start of a conversation up to any point. A search's result names tools that may be gone.
    """
    searched = any(block["type"] in _SEARCHES for block in message["content"])
    dropped = _SEARCHES if keep_thinking and not searched else _SEARCHES + _THINKING
    return message | {"content": [b for b in message["content"] if b["type"] not in dropped]}


def _stub(block: JsonObject) -> JsonObject:
    start = "\n".join(texts([block]))[:_STUB]
    stub = text_block(f"{start}\n[The rest was removed to make room in the context window.]")
    return block | {"content": [stub]} if block["type"] == "tool_result" else stub


def _count_pictures(blocks: list[JsonObject]) -> int:
    return sum(
        _count_pictures(b["content"]) if b["type"] == "tool_result" else b["type"] == "image"
        for b in blocks
    )
