"""The request that the model gets, rebuilt from a conversation's log.

Any item may carry `messages`, which are appended. Only `rebase`, `shorten`, `retract` and
`amend` items change earlier ones. So a request's exact bytes follow from the items before it.
"""

import copy
import json
import re
from collections.abc import Callable, Iterable, Iterator

from porthole.agent.messages.content import encode, said, text_block, texts, tool_result
from porthole.models.plain import Json, JsonObject

Item = tuple[str, JsonObject]

_THINKING = ("thinking", "redacted_thinking")
_SEARCHES = ("server_tool_use", "tool_search_tool_result")
_STUB = 300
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
        self.pictures = 0
        self._items: list[Item] = []
        # The item that began the last turn, and whether the next question belongs with it.
        self._turn, self._attaching = 0, False
        # The first item that the model has not yet answered, and all that is new from there on.
        self._answered = 0
        self._news: list[JsonObject] = []
        for kind, data in items:
            self.apply(kind, data)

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
        if kind == "amend":
            items = self._items
            for at, messages in data["places"].items():
                items[int(at)] = items[int(at)][0], items[int(at)][1] | {"messages": messages}
            # Thinking is tied to all that came before it.
            if min(map(int, data["places"])) < self._answered:
                items.append(("rebase", {"keep_thinking": False}))
            self._start_over(items)
            return
        if kind in ("question", "attachment"):
            self._turn = self._turn if self._attaching else len(self._items)
            self._attaching = kind == "attachment"
        self._items.append((kind, data))
        match kind:
            case "setup":
                self.setup, self._head = data, encode(data)[:-1]
                self._news.append(data)
            case "rebase":
                self._replace(_without_bound_blocks(self.messages, data["keep_thinking"]))
            case "shorten":
                self._replace(self.shortened())
            case "choices" if "reader" in data and self.setup:
                # All of it is new to another destination.
                copies = (each | {"content": list(each["content"])} for each in self.messages)
                self._news = [self.setup, *copies]
            case "reply":
                self._news, self._attaching, self._answered = [], False, len(self._items)
        for each in data.get("messages", ()):
            self._append(each)
            self._news.append(each)

    def body(self) -> bytes:
        return b"".join((self._head, b',"messages":[', b",".join(self._encoded), b"]}"))

    def news(self) -> tuple[str, int]:
        """All that no answered request held, as JSON without pictures' data, and their number."""
        pictures = sum(_count_pictures(each.get("content", [])) for each in self._news)
        # The newest message comes first, since a list of entries shows only the start of each.
        text = encode(sorted(self._news, key=lambda each: "role" in each)[::-1]).decode()
        return _PICTURE_DATA.sub(r"\1", text) if pictures else text, pictures

    def shortened(self) -> list[JsonObject]:
        """The messages in half the room, if cutting long blocks, oldest first, can do that."""
        excess = self.size // 2
        messages = list(_without_bound_blocks(self.messages, keep_thinking=False))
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

    def spoken(self, *, unanswered: bool = False) -> dict[str, JsonObject]:
        """The items that hold messages, by their places, as `amend` names them."""
        first = self._answered if unanswered else 0
        items = enumerate(self._items[first:], first)
        return {str(at): data for at, (_, data) in items if "messages" in data}

    def _replace(self, messages: Iterable[JsonObject]) -> None:
        self.messages, self._encoded, self.pictures = [], [], 0
        for message in messages:
            self._append(message)

    def _append(self, message: JsonObject) -> None:
        if not message["content"]:
            return
        self.pictures += _count_pictures(message["content"])
        encoded = encode(message["content"])[1:-1]
        if self.messages and self.messages[-1]["role"] == message["role"]:
            self.messages[-1]["content"] += message["content"]
            self._encoded[-1] = b"%b,%b]}" % (self._encoded[-1][:-2], encoded)
        else:
            self.messages.append({"role": message["role"], "content": list(message["content"])})
            self._encoded.append(b'{"role":%b,"content":[%b]}' % (encode(message["role"]), encoded))


def single_request(messages: list[JsonObject], **setup: Json) -> ModelRequest:
    """A request that belongs to no conversation. Empty settings are left out."""
    given = {key: value for key, value in setup.items() if value} | {"stream": True}
    return ModelRequest([("setup", given), ("aside", {"messages": messages})])


def with_cache_mark(body: JsonObject) -> JsonObject:
    """Move the mark for the newest message onto it. Bedrock takes none at the top of a body."""
    if mark := body.pop("cache_control", None):
        body["messages"][-1]["content"][-1]["cache_control"] = mark
    return body


def envelope_of(setup: JsonObject, sent: bytes) -> JsonObject:
    """How a cloud's client changed a body: its keys in order, and the values of the new ones."""
    body = json.loads(sent)
    return {"keys": list(body), "added": {k: body[k] for k in body.keys() - {*setup, "messages"}}}


def enveloped(body: bytes, envelope: JsonObject) -> bytes:
    values = with_cache_mark(json.loads(body)) | envelope["added"]
    return encode({key: values[key] for key in envelope["keys"]})


def _without_bound_blocks(messages: list[JsonObject], keep_thinking: bool) -> Iterator[JsonObject]:
    """Without the blocks that hold only under the setup that they were made in.

    Newer models tie thinking to the tools and all earlier text, but let it be left out from the
    start of a conversation up to any point. A search's result names tools that may be gone.
    """
    for message in messages:
        searched = any(block["type"] in _SEARCHES for block in message["content"])
        dropped = _SEARCHES if keep_thinking and not searched else _SEARCHES + _THINKING
        yield message | {"content": [b for b in message["content"] if b["type"] not in dropped]}


def masked_messages(
    messages: list[list[JsonObject]], mask: Callable[[Json], Json]
) -> list[list[JsonObject]]:
    """Copies with only what was said masked: a broad rule must not garble ids or pictures."""
    copies = copy.deepcopy(messages)
    blocks = [block for group in copies for each in group for block in each["content"]]
    blocks += [inner for b in blocks if b["type"] == "tool_result" for inner in b["content"]]
    places = [(block, key) for block in blocks for key in block.keys() & {"text", "input"}]
    for (block, key), value in zip(places, mask([b[k] for b, k in places]), strict=True):
        block[key] = value
    return copies


def withdrawn(messages: list[JsonObject], note: str) -> list[JsonObject]:
    """A note in place of a tool's result or an attachment."""
    match messages:
        case [{"content": [{"type": "tool_result", "tool_use_id": use}]}]:
            return [tool_result(use, [text_block(note)], failed=False)]
    return [said(note)]


def _stub(block: JsonObject) -> JsonObject:
    start = "\n".join(texts([block]))[:_STUB]
    stub = text_block(f"{start}\n[The rest was removed to make room in the context window.]")
    return block | {"content": [stub]} if block["type"] == "tool_result" else stub


def _count_pictures(blocks: list[JsonObject]) -> int:
    return sum(
        _count_pictures(b["content"]) if b["type"] == "tool_result" else b["type"] == "image"
        for b in blocks
    )
