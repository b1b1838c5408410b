"""Find out whether a server at a `base_url` read all of a request.

llama.cpp and vLLM refuse what does not fit. Ollama does not: it drops the oldest messages, then
cuts what is left, and makes room for its reply by forgetting more. Its count of tokens shows none
of the first. Only its own `/api/chat` can be told to refuse, so each request is tried there first.
Ollama keeps what it has read, so the real request does not read it again.

Of any other server, only the count is known. It can show a cut, but never rule one out.
"""

import re
from collections.abc import Awaitable, Callable, Iterator

from porthole.agent.events import Ending, Usage
from porthole.agent.messages.content import texts, texts_in
from porthole.agent.messages.reply import ModelError
from porthole.models.plain import Json, JsonObject
from porthole.models.servers import member

TOO_LONG = r"(?i)too long|context[ _](window|limit|size|length)"
# A tokenizer makes at least one token of each of these, even one with 250,000 words.
_WORD = re.compile(r"\d{1,6}|[\u3040-\ud7af]{1,4}|[^\W\d_]{1,20}")
_MARGIN = 0.8
_TELLING_WORDS = 50

# Asks the server at a path, with a body or none. Gives its JSON, or None.
Query = Callable[[str, JsonObject | None], Awaitable[Json]]


class ContextWindow:
    """One model's context window, as far as its server tells of it."""

    def __init__(self, query: Query, model: str) -> None:
        self._query, self._model = query, model
        self.tokens = 0
        self.is_ollama = False

    async def look_up(self) -> None:
        # Ollama forwards a model with a `remote_host`, and a trial would be billed.
        entry = await self._entry("/api/tags", "models", "model")
        self.is_ollama = bool(entry.get("digest")) and not entry.get("remote_host")
        if not self.is_ollama:
            match await self._entry("/v1/models", "data", "id"):
                case {"meta": {"n_ctx": int(tokens)}} | {"max_model_len": int(tokens)}:
                    self.tokens = tokens

    async def require_fit(self, request: JsonObject) -> None:
        """Have Ollama read the request, or refuse it. This sends all that the request holds."""
        answer = await self._query("/api/chat", _for_ollama(request))
        loaded = await self._entry("/api/ps", "models", "model")
        self.tokens = 0
        match answer, loaded:
            case {"done": True}, {"context_length": int(tokens)}:
                self.tokens = tokens
            case {"error": str(error)}, _ if re.search(TOO_LONG, error):
                self.tokens = loaded.get("context_length", 0)
                raise ModelError("", Ending.CONTEXT_FULL)

    @property
    def advice(self) -> str:
        """What to say of a request, or a reply, that does not fit."""
        how = "OLLAMA_CONTEXT_LENGTH" if self.is_ollama else "the server's context size"
        text = f"The model's context holds {self.tokens:,} tokens. For more, raise {how}."
        return text if self.tokens else ""

    async def _entry(self, path: str, table: str, key: str) -> JsonObject:
        listed = member(await self._query(path, None), table)
        entries = [it for it in listed if isinstance(it, dict)] if isinstance(listed, list) else []
        names = self._model.lower(), f"{self._model.lower()}:latest"
        # llama.cpp answers to any name with its one model.
        only = entries[0] if len(entries) == 1 and "meta" in entries[0] else {}
        return next((it for it in entries if str(it.get(key)).lower() in names), only)


class TokenCounts:
    """Judges a server that does not tell its context size, by its counts in each conversation."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[int, int]] = {}
        self._words: dict[int, int] = {}

    def judge(self, conversation: str | None, request: JsonObject, usage: Usage) -> str:
        """Raises ModelError if the request was cut. Returns a warning if it may have been."""
        # The tools are not counted, since some chat templates leave them out after a result.
        said = [_system(request), *texts_in(request["messages"])]
        # Each text is counted once, or a step would slow down as the conversation grows.
        known = self._words
        self._words = {hash(it): known.get(hash(it)) or len(_WORD.findall(it)) for it in said}
        words = sum(self._words[hash(text)] for text in said)
        words_before, sent_before = self._last.get(conversation or "", (words, 0))
        grown = words - words_before if words - words_before > _TELLING_WORDS else 0
        if not usage.sent:
            return "The model's server counts no tokens, so a cut request would not be noticed."
        if usage.sent < words * _MARGIN or (grown and usage.sent == sent_before):
            raise ModelError(
                f"The model's server read only {usage.sent:,} tokens, so it cut the request, and"
                " its reply is not used. Give it a longer context.",
                Ending.CONTEXT_FULL,
            )
        if conversation:
            self._last[conversation] = words, usage.sent
        if grown and usage.sent - sent_before < grown * _MARGIN:
            return (
                "The model's server counted fewer new tokens than it was sent. Its chat template"
                " may leave out the tools or earlier thinking, or it may have dropped old messages."
            )
        return ""


def _system(request: JsonObject) -> str:
    system = request.get("system", "")
    return system if isinstance(system, str) else "".join(texts(system))


def _for_ollama(request: JsonObject) -> JsonObject:
    """The request as Ollama itself translates it, for one token, and not to be cut."""
    tools = [
        {"type": "function", "function": tool | {"parameters": tool["input_schema"]}}
        for tool in request.get("tools", ())
    ]
    system = [{"role": "system", "content": text} for text in [_system(request)] if text]
    messages = system + [part for each in request["messages"] for part in _ollama_messages(each)]
    chat = {"model": request["model"], "messages": messages, "tools": tools, "truncate": False}
    thinks = {"think": True} if request.get("thinking", {}).get("type") == "enabled" else {}
    return chat | thinks | {"stream": False, "options": {"num_predict": 1}}


def _ollama_messages(message: JsonObject) -> Iterator[JsonObject]:
    own: JsonObject = {"content": "", "thinking": "", "tool_calls": []}
    for block in message["content"]:
        match block:
            case {"type": "tool_result", "tool_use_id": use}:
                yield {"role": "tool", "content": "".join(texts([block])), "tool_call_id": use}
            case {"type": "tool_use", "id": use, "name": name, "input": arguments}:
                call = {"id": use, "function": {"name": name, "arguments": arguments}}
                own["tool_calls"].append(call)
            case {"type": "text" | "thinking" as kind}:
                own["content" if kind == "text" else kind] += block[kind]
    if any(own.values()):
        yield {"role": message["role"], **own}
