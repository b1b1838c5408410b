"""The request that the model gets, rebuilt from a conversation's log.

Any item may carry `messages`, which are appended. Only `rebase`, `shorten`, `retract` and
`remask` items change earlier ones. So a request's exact bytes follow from the items before it.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator

from porthole.agent.events import Usage
from porthole.agent.messages.content import encode, text_block, texts
from porthole.models.plain import Json, JsonObject

Item = tuple[str, JsonObject]

MOST_PICTURES = 100
_THINKING = ("thinking", "redacted_thinking")
_SEARCHES = ("server_tool_use", "tool_search_tool_result")
_STUB = 300
_TELLING_WORDS = 50
_PICTURE_DATA = re.compile(r'("type":"base64","media_type":"image/\w+"),"data":"[^"]*"')


class ModelRequest:
    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._start_over(items)

    def _start_over(self, items: Iterable[Item]) -> None:
        self.setup: JsonObject = {}
        self.messages: list[JsonObject] = []
        # Each is encoded once, so that a step costs no more in a long conversation.
        self._encoded: list[bytes] = []
        self._head = b""
        self._pictures = self._message_words = self._setup_words = 0
        self._items: list[Item] = []
        # The item that began the last turn, and whether the next question belongs with it.
        self._turn, self._attaching = 0, False
        # What the model has not yet answered.
        self._news: list[JsonObject] = []
        # The words of the last request that was answered, and the tokens that were counted in it.
        self._counted: tuple[int, int] | None = None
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
        """Whether the last message is the model's."""
        return bool(self.messages) and self.messages[-1]["role"] == "assistant"

    def apply(self, kind: str, data: JsonObject) -> None:
        if kind == "retract":
            earlier, turn = self._items[: self._turn], self._items[self._turn :]
            setups = [item for item in turn if item[0] == "setup"]
            # Thinking may be tied to a setup that the turn replaced.
            self._start_over([*earlier, *setups, ("rebase", {"keep_thinking": False})])
            return
        if kind in ("question", "attachment"):
            self._turn = self._turn if self._attaching else len(self._items)
            self._attaching = kind == "attachment"
        self._items.append((kind, data))
        match kind:
            case "setup":
                self.setup, self._head, self._counted = data, encode(data)[:-1], None
                self._setup_words = _count_words(_prose_of(data))
                self._news.append(data)
            case "question" if any(
                b["type"] in _THINKING for m in self.messages for b in m["content"]
            ):
                # Chat templates leave out the thinking of earlier turns.
                self._counted = None
            case "rebase":
                self._replace([_unbound(each, data["keep_thinking"]) for each in self.messages])
            case "shorten":
                self._replace(self.shortened())
            case "remask" if "replacement" in data:
                self._replace(data["replacement"])
                self.renew()
            case "reply":
                self._news, self._attaching = [], False
                self._counted = self._words, Usage(**data["usage"]).sent
        for each in data.get("messages", ()):
            self._append(each)
            self._news.append(each)

    def body(self) -> bytes:
        return b"".join((self._head, b',"messages":[', b",".join(self._encoded), b"]}"))

    def renew(self) -> None:
        """Count all of it as new, as it is to another destination."""
        messages = [each | {"content": list(each["content"])} for each in self.messages]
        self._news, self._counted = [self.setup, *messages], None

    def news(self) -> tuple[str, int]:
        """All that no answered request held, as JSON without pictures' data, and their number."""
        pictures = sum(count_pictures(each.get("content", [])) for each in self._news)
        # The newest message comes first, since a list of entries shows only the start of each.
        text = encode(sorted(self._news, key=lambda each: "role" in each)[::-1]).decode()
        return _PICTURE_DATA.sub(r"\1", text) if pictures else text, pictures

    def was_cut(self, usage: Usage) -> bool:
        """Whether too few tokens were counted for all of it to be read. A word is at least one."""
        words, tokens = self._counted or (0, 0)
        grown = self._words - words
        stalled = grown > _TELLING_WORDS and usage.sent - tokens < grown * 0.8
        return usage.sent > 0 and (stalled or usage.sent < self._words * 0.8)

    @property
    def _words(self) -> int:
        return self._setup_words + self._message_words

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

    def remasked(self, mask: Callable[[Json], Json]) -> list[JsonObject] | None:
        """The messages under newer rules, or None if those change nothing."""
        messages = [_unbound(each, keep_thinking=False) for each in self.messages]
        masked = [each | {"content": _masked(each["content"], mask)} for each in messages]
        return None if masked == messages else masked

    def _replace(self, messages: list[JsonObject]) -> None:
        self.messages, self._encoded, self._counted = [], [], None
        self._pictures = self._message_words = 0
        for message in messages:
            self._append(message)

    def _append(self, message: JsonObject) -> None:
        if not message["content"]:
            return
        self._pictures += count_pictures(message["content"])
        self._message_words += _count_words(texts(message["content"]))
        encoded = encode(message["content"])[1:-1]
        if self.messages and self.messages[-1]["role"] == message["role"]:
            self.messages[-1]["content"] += message["content"]
            self._encoded[-1] = b"%b,%b]}" % (self._encoded[-1][:-2], encoded)
        else:
            self.messages.append({"role": message["role"], "content": list(message["content"])})
            self._encoded.append(b'{"role":%b,"content":[%b]}' % (encode(message["role"]), encoded))


def single_request(
    model: str,
    max_tokens: int,
    messages: list[JsonObject],
    system: str = "",
    stops: Iterable[str] = (),
) -> bytes:
    """The body of a request that belongs to no conversation."""
    body: JsonObject = {"model": model, "max_tokens": max_tokens, "stream": True}
    body |= {k: v for k, v in (("system", system), ("stop_sequences", list(stops))) if v}
    return encode(body | {"messages": messages})


def envelope_of(setup: JsonObject, sent: bytes) -> JsonObject:
    """How a cloud's client changed a body: its keys in order, and the values of the new ones."""
    body = json.loads(sent)
    return {"keys": list(body), "added": {k: body[k] for k in body.keys() - {*setup, "messages"}}}


def enveloped(body: bytes, envelope: JsonObject) -> bytes:
    values = json.loads(body) | envelope["added"]
    return encode({key: values[key] for key in envelope["keys"]})


def _prose_of(setup: JsonObject) -> Iterator[str]:
    yield from texts(setup.get("system", ()))
    yield from (tool.get("description", "") for tool in setup.get("tools", ()))


def _count_words(prose: Iterable[str]) -> int:
    return sum(len(text.split()) for text in prose)


def _unbound(message: JsonObject, keep_thinking: bool) -> JsonObject:
    """Without the blocks that hold only under the setup that they were made in.

    Newer models tie thinking to the tools and all earlier text, but let it be left out from the
    start of a conversation up to any point. A search's result names tools that may be gone.
    """
    searched = any(block["type"] in _SEARCHES for block in message["content"])
    dropped = _SEARCHES if keep_thinking and not searched else _SEARCHES + _THINKING
    return message | {"content": [b for b in message["content"] if b["type"] not in dropped]}


def _masked(blocks: list[JsonObject], mask: Callable[[Json], Json]) -> list[JsonObject]:
    """Only what was said is masked: a broad rule must not garble ids or pictures."""
    return [
        block | {"content": _masked(block["content"], mask)}
        if block["type"] == "tool_result"
        else block | {key: mask(block[key]) for key in block.keys() & {"text", "input"}}
        for block in blocks
    ]


def _stub(block: JsonObject) -> JsonObject:
    start = "\n".join(texts([block]))[:_STUB]
    stub = text_block(f"{start}\n[The rest was removed to make room in the context window.]")
    return block | {"content": [stub]} if block["type"] == "tool_result" else stub


def count_pictures(blocks: list[JsonObject]) -> int:
    return sum(
        count_pictures(b["content"]) if b["type"] == "tool_result" else b["type"] == "image"
        for b in blocks
    )
