"""A strict, scripted Messages API on loopback, for the real SDK to talk to.

    with MessagesApi() as api:
        api.script(Reply("Let me look.", use("echo", text="hi")), Reply("It said hi."))
        config = make_config(server, **api.settings)    # or porthole(..., env=api.env)
        ...
        api.requests[-1].results                        # what the model was told

Each valid request takes the next step of the script: a Reply, a Failure, a plain string, or a
function from the Request to one of those. A request that breaks a rule of the real API gets a 400,
and makes the `with` block fail.
"""

import json
import re
import struct
import threading
import time
from base64 import b64encode
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from zlib import crc32

from tests.support.messages_rules import (
    Refused,
    blocks_of,
    check,
    is_old,
    parse,
    require,
    signature,
)

KEY = "stand-in-key-for-tests"
# Above those in stored samples.
_ids = count(1000)
# Bedrock and Vertex have the model in the path.
_CLOUD_PATH = re.compile(r"/models?/([^/]+)(?:/invoke-with-response-stream|:streamRawPredict)$")
_REFERENCE_NOTE = re.compile(r"\[Porthole: This is \[result:\d+\]\.\]")


def use(tool, /, **arguments):
    """A call of the offered tool whose name is `tool`, or else ends with it."""
    return {"type": "tool_use", "name": tool, "input": arguments}


def think(text):
    return {"type": "thinking", "thinking": text}


def search(query):
    """A tool search, which finds the deferred tools with `query` in their names."""
    return {"type": "server_tool_use", "name": "tool_search_tool_bm25", "input": {"query": query}}


class Reply:
    """Blocks (a string is text), streamed `piece` characters at a time, `delay` seconds apart.

    `cut` ends the stream before the last piece: "drop" closes the connection, "end" finishes the
    body, and an error type such as "overloaded_error" is sent as an event. With `stop="max_tokens"`
    the last piece is lost too. `hold`, a threading.Event, keeps it back until it is set.
    """

    def __init__(self, *blocks, stop=None, piece=12, delay=0.0, cut=None, hold=None):
        self.blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
        calls = any(block["type"] == "tool_use" for block in self.blocks)
        self.stop = stop or ("tool_use" if calls else "end_turn")
        self.piece, self.delay, self.cut, self.hold = piece, delay, cut, hold


@dataclass
class Failure:
    status: int
    kind: str = "api_error"
    message: str = "Something went wrong."
    retry_after: float | None = None
    code: str | None = None


@dataclass
class Request:
    raw: bytes
    headers: dict
    body: dict
    time: float
    path: str

    @property
    def text(self):
        return self.raw.decode()

    @property
    def tools(self):
        return {tool["name"]: tool for tool in self.body.get("tools", [])}

    @property
    def result_blocks(self):
        return [b for b in blocks_of(self.body["messages"][-1]) if b["type"] == "tool_result"]

    @property
    def results(self):
        """The text of each tool result in the last message, without the note of its reference."""
        return [
            "\n".join(
                item["text"]
                for item in blocks_of(block)
                if item["type"] == "text" and not _REFERENCE_NOTE.fullmatch(item["text"])
            )
            for block in self.result_blocks
        ]


class MessagesApi:
    def __init__(self, *steps, window=None, strict=True, port=0, key=KEY, tls=None):
        """`window` is the most bytes of messages that fit. Without `strict`, no rule is checked.

        Without a `key`, anyone is let in.
        """
        self.requests, self.refusals = [], []
        self.window, self.strict, self.key = window, strict, key
        # The most tokens that it reads: like Ollama, it drops the rest and says nothing.
        self.context = None
        self.loading = False
        # Other paths: for each, a function from the request's JSON to the answer's.
        self.pages = {}
        self._steps = deque(steps)
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self._server.api = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}"
        self.settings = {"api_key": KEY, "base_url": self.url}
        self.env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": self.url}

    def script(self, *steps):
        self._steps.extend(steps)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert not self.refusals, f"The API refused a request: {self.refusals}"

    def answer(self, path, raw, headers):
        arrived = time.perf_counter()
        if self.loading:
            return None, Failure(400, "unavailable_error", "Loading model")
        if self.key and headers.get("authorization") != f"Bearer {self.key}":
            return None, Failure(401, "authentication_error", "invalid x-api-key")
        if len(raw) > 32_000_000:
            return None, Failure(413, "request_too_large", "Request exceeds the maximum size")
        try:
            body = parse(raw) if self.strict else json.loads(raw)
            if cloud := _CLOUD_PATH.search(path):
                own = "bedrock-2023-05-31" if path.endswith("-stream") else "vertex-2023-10-16"
                versions = [own] if is_old(cloud[1]) else [own, "2026-10-21"]
                require(body.pop("anthropic_version", None) in versions, "Invalid API version")
                require(not body.keys() & {"model", "cache_control"}, "Extra inputs")
                body["model"] = cloud[1]
            request = Request(raw, headers, body, arrived, path)
            self.requests.append(request)
            if self.strict:
                check(request.body)
            if self.window and len(json.dumps(request.body["messages"])) > self.window:
                return None, Failure(400, "invalid_request_error", "prompt is too long")
            if not self._steps:
                raise Refused("the script has no step left")
        except Refused as refusal:
            self.refusals.append(str(refusal))
            return None, Failure(400, "invalid_request_error", str(refusal))
        step = self._steps.popleft()
        step = step(request) if callable(step) else step
        return request, Reply(step) if isinstance(step, str) else step


def _completed(reply, request):
    """The reply's blocks with their ids, full names, signatures and search results."""
    for block in reply.blocks:
        if block["type"] == "tool_use":
            names = sorted(request.tools, key=lambda name: name != block["name"])
            name = next((name for name in names if name.endswith(block["name"])), block["name"])
            yield block | {"id": f"toolu_{next(_ids):06}", "name": name}
        elif block["type"] == "thinking":
            body = request.body
            yield block | {"signature": signature(body, body["messages"], block["thinking"])}
        elif block["type"] == "server_tool_use":
            id = f"srvtoolu_{next(_ids):06}"
            yield block | {"id": id}
            found = [
                {"type": "tool_reference", "tool_name": name}
                for name, tool in request.tools.items()
                if tool.get("defer_loading") and block["input"]["query"] in name
            ]
            content = {"type": "tool_search_tool_search_result", "tool_references": found[:5]}
            yield {"type": "tool_search_tool_result", "tool_use_id": id, "content": content}
        else:
            yield block


def _events(reply, request, context):
    cached = len(json.dumps(request.body.get("system", ""))) // 4 if request.results else 0
    usage = {
        "input_tokens": min(len(request.raw) // 4, context or 10**9) - cached,
        "cache_read_input_tokens": cached,
    }
    start = {"id": f"msg_{next(_ids):06}", "type": "message", "role": "assistant", "content": []}
    start |= {"model": request.body["model"], "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    yield {"type": "ping"}
    written = 0
    for index, block in enumerate(_completed(reply, request)):
        key = next((key for key in ("text", "thinking", "input") if key in block), None)
        empty = (
            {"input": {}} if key == "input" else dict.fromkeys({key, "signature"} & {*block}, "")
        )
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        whole = json.dumps(block[key]) if key == "input" else block.get(key, "")
        kind, field = ("input_json", "partial_json") if key == "input" else (key, key)
        pieces = re.findall(f".{{1,{reply.piece}}}", whole, re.DOTALL)
        deltas = [{"type": f"{kind}_delta", field: piece} for piece in pieces]
        if "signature" in block:
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
        written += len(whole)
    usage = {"output_tokens": written // 4 + 1}
    yield {"type": "message_delta", "delta": {"stop_reason": reply.stop}, "usage": usage}
    yield {"type": "message_stop"}


def _aws_event(event):
    """One message of Amazon's binary event stream."""
    fields = {b":message-type": b"event", b":event-type": b"chunk"}
    headers = b"".join(b"%c%b\7\0%c%b" % (len(k), k, len(v), v) for k, v in fields.items())
    payload = json.dumps({"bytes": b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    message = prelude + struct.pack(">I", crc32(prelude)) + headers + payload
    return message + struct.pack(">I", crc32(message))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def _page(self, request):
        body = json.dumps(self.server.api.pages[self.path](request)).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        if self.path in self.server.api.pages:
            return self._page(None)
        return self._fail(Failure(503 if self.server.api.loading else 404))

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        if self.path in self.server.api.pages:
            return self._page(json.loads(raw))
        if self.path.partition("?")[0] != "/v1/messages" and not _CLOUD_PATH.search(self.path):
            return self._fail(Failure(404, "not_found_error", "Not found"))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request, step = self.server.api.answer(self.path, raw, headers)
        return self._fail(step) if isinstance(step, Failure) else self._stream(step, request)

    def _fail(self, failure):
        error = {"type": failure.kind, "message": failure.message}
        error |= {"details": {"error_code": failure.code}} if failure.code else {}
        body = json.dumps({"type": "error", "error": error}).encode()
        self.send_response(failure.status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        if failure.retry_after is not None:
            self.send_header("retry-after", str(failure.retry_after))
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, reply, request):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        events = list(_events(reply, request, self.server.api.context))
        last = next((e for e in reversed(events) if e["type"] == "content_block_delta"), events[-2])
        for event in events:
            if event is last and reply.hold:
                reply.hold.wait(60)
            if event is last and reply.cut:
                if reply.cut == "drop":
                    self.close_connection = True
                    return
                if reply.cut != "end":
                    self._send({"type": "error", "error": {"type": reply.cut, "message": "Sorry."}})
                break
            if event["type"] == "content_block_delta" and reply.delay:
                time.sleep(reply.delay)
            if not (event is last and reply.stop == "max_tokens"):
                self._send(event)
        self.wfile.write(b"0\r\n\r\n")

    def _send(self, event):
        data = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
        data = _aws_event(event) if self.path.endswith("-stream") else data
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def log_message(self, *_):
        pass
