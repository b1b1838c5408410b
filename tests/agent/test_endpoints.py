"""Other places for the model: any Messages endpoint, a sealed local one, and the three clouds."""

import json
import math
import re
import socket
import socketserver
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from porthole.agent import events, local_model
from porthole.agent.endpoint import describe_model, model_recipient
from porthole.agent.events import Ending
from porthole.agent.export.formats import export
from porthole.agent.messages.input_schema import simplified, unquoted
from porthole.agent.messages.markup import has_markup
from porthole.agent.messages.reply import ModelReply
from porthole.config.settings import AgentSettings
from porthole.errors import PortholeError, Stopped, Unreachable, UsageError
from tests.agent.test_results import picture
from tests.support.messages_api import KEY, Failure, MessagesApi, Reply, use
from tests.support.workspaces import make_config

LOCAL_MODEL = str(Path(__file__).parents[1] / "support/local_model.py")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.parametrize(
    ("agent", "name", "verdict"),
    [
        ({}, "Anthropic", "leaves"),
        ({"base_url": "http://localhost:11434"}, "localhost:11434", "may-leave"),
        ({"base_url": "http://127.0.0.1:1", "command": ["x"]}, "127.0.0.1:1", "may-leave"),
        ({"base_url": "https://me:pw@127.example/v"}, "127.example", "leaves"),
        (
            {"provider": "bedrock", "region": "eu-west-2"},
            "Amazon Bedrock (bedrock-runtime.eu-west-2.amazonaws.com)",
            "leaves",
        ),
        (
            {"provider": "vertex", "region": "europe-west1"},
            "Vertex AI (europe-west1-aiplatform.googleapis.com)",
            "leaves",
        ),
        (
            {"provider": "foundry", "resource": "ward"},
            "Microsoft Foundry (ward.services.ai.azure.com)",
            "leaves",
        ),
    ],
)
def test_a_label_names_the_real_destination(agent, name, verdict):
    reader = model_recipient(make_config(agent=AgentSettings(**agent)))
    assert (reader.name, reader.verdict) == (name, verdict)


@pytest.mark.parametrize(
    ("provider", "setting"), [("bedrock", "region"), ("vertex", "project"), ("foundry", "resource")]
)
def test_a_missing_setting_is_named(provider, setting):
    config = make_config(agent=AgentSettings(provider=provider), variables={})
    usable, words = describe_model(config)
    assert (usable, f"needs {setting}" in words) == (False, True)


async def test_another_endpoint_gets_only_what_any_takes_and_never_anthropics_key(lab, api):
    lab.store("tools", [{"name": f"t{n}", "inputSchema": {"type": "object"}} for n in range(120)])
    lab.store("plot", {"content": [picture()]})
    api.key = None
    conversation = await lab.open(agent={"base_url": api.url, "model": "qwen3"})
    api.script(Reply(use("stored", name="plot"), use("refuse")), "Done.")
    assert (await conversation.ask("Go.")).ending is Ending.DONE
    last = api.requests[-1]
    assert KEY not in str(last.headers)
    assert "authorization" not in last.headers
    assert [w for w in ("cache_control", "defer_loading", '"image"') if w in last.text] == []
    assert "The call failed." in last.results[1]
    assert {e.outcome for e in lab.entries("model")} == {"may-leave"}


async def test_another_endpoint_can_have_a_key_of_its_own(lab, api):
    api.key = "the-gateways-own-key"
    agent = {"base_url": f"{api.url}/v1/", "api_key": "${OWN}"}
    api.script("Done.")
    conversation = await lab.open(agent=agent, variables={"OWN": api.key})
    assert (await conversation.ask("Go.")).ending is Ending.DONE
    assert api.requests[0].headers["x-api-key"] == api.key


def test_calls_are_read_as_other_servers_stream_them():
    reply = ModelReply()
    for index, pieces in enumerate([[], [""], [json.dumps('{"n": 1}')]]):
        block = {"type": "tool_use", "id": "c", "name": "t"}
        reply.take({"type": "content_block_start", "index": index, "content_block": block})
        for piece in pieces:
            delta = {"type": "input_json_delta", "partial_json": piece}
            reply.take({"type": "content_block_delta", "index": index, "delta": delta})
    reply.take({"type": "message_delta", "delta": {"stop_reason": "tool_use"}})
    found = {each["id"]: each["input"] for each in reply.tool_uses()}
    assert found == {"c": {}, "c_1": {}, "c_2": {"n": 1}}


async def test_a_malformed_call_is_asked_for_again(lab, api):
    api.script(Reply(use("write") | {"input": [1]}), Reply(use("write", seconds=math.nan)), "Done.")
    assert (await (await lab.open()).ask("Go.")).ending is Ending.DONE
    assert lab.runs == []


async def test_a_context_that_max_tokens_fills_is_named(lab, api):
    api.script(Failure(400, message="'max_tokens' is too large. The context length is 8192"))
    assert "a lower one may fit" in (await (await other(lab, api)).ask("Go.")).message


async def other(lab, api, *servers, **agent):
    return await lab.open(*servers, agent={"base_url": api.url, "api_key": KEY, **agent})


def text(words):
    return {"content": [{"type": "text", "text": words}]}


TABLE = "\n".join(f"G{n},0.{n:04},0.{n:04}" for n in range(1500))


@pytest.mark.parametrize("result", ["word " * 8000, TABLE, "基因表达数据" * 3000], ids=len)
async def test_a_request_that_was_cut_in_silence_is_noticed(lab, api, result):
    lab.store("long", text(result))
    conversation = await other(lab, api)
    api.context = 3000
    api.script(Reply(use("stored", name="long")), Reply(use("write", text="x")))
    ended = await conversation.ask("Go.")
    assert (ended.ending, "read only 3,000 tokens" in ended.message) == (Ending.CONTEXT_FULL, True)
    assert "write" not in [name for name, _ in lab.runs]


async def test_a_template_that_leaves_the_tools_out_after_a_result_is_used(lab, api):
    def without_tools(request):
        api.context = len(json.dumps(request.body | {"tools": []})) // 4
        return "Done."

    lab.store("tools", [{"name": "t", "description": "word " * 900, "inputSchema": {}}])
    lab.store("long", text("word " * 100))
    conversation = await other(lab, api)
    api.script(Reply(use("stored", name="long")), without_tools)
    assert (await conversation.ask("Go.")).ending is Ending.DONE
    assert any("counted fewer new tokens" in each.text for each in lab.seen(events.Remarked))


async def test_a_number_that_is_sent_as_text_reaches_the_tool_as_a_number(lab, api):
    api.script(Reply(use("write", text="7", seconds="0")), "Done.")
    await (await other(lab, api)).ask("Go.")
    assert lab.runs == [["write", {"text": "7", "seconds": 0}]]


def be_ollama(api, tokens, **listed):
    """Answer as Ollama 0.24 does. Returns the requests that were tried at /api/chat."""
    tried, model = [], {"model": "qwen3:latest", "digest": "0f", **listed}

    def chat(request):
        tried.append(request)
        fits = request["truncate"] is not False or len(json.dumps(request)) // 4 < tokens
        return {"done": True} if fits else {"error": "the input length exceeds the context length"}

    api.pages = {
        "/api/tags": lambda _: {"models": [model]},
        "/api/ps": lambda _: {"models": [model | {"context_length": tokens}]},
        "/api/chat": chat,
    }
    return tried


async def test_ollama_is_asked_whether_a_request_fits(lab, api):
    lab.store("long", text("a" * 20_000))
    tried = be_ollama(api, 4096)
    conversation = await other(lab, api, model="Qwen3")
    api.script(Reply(use("stored", name="long")), "Never sent.")
    ended = await conversation.ask("Go.")
    assert (ended.ending, len(api.requests)) == (Ending.CONTEXT_FULL, 1)
    assert "holds 4,096 tokens. For more, raise OLLAMA_CONTEXT_LENGTH" in ended.message
    assert [each["role"] for each in tried[1]["messages"]] == [
        "system",
        "user",
        "assistant",
        "tool",
    ]
    assert [entry.outcome for entry in lab.entries("model")] == ["may-leave"] * 2
    assert (await conversation.proceed()).ending is Ending.DONE


async def test_a_model_that_ollama_forwards_is_not_asked_twice(lab, api):
    tried = be_ollama(api, 4096, remote_host="https://ollama.example")
    api.script("Done.")
    assert (await (await other(lab, api, model="qwen3")).ask("Go.")).ending is Ending.DONE
    assert tried == []


@pytest.mark.parametrize("told", [{"meta": {"n_ctx": 5000}}, {"max_model_len": 5000}])
async def test_a_reply_that_outgrew_the_context_is_not_used(lab, api, told):
    api.pages = {"/v1/models": lambda _: {"data": [{"id": "m", **told}]}}
    api.script(Reply("word " * 5000, piece=9000))
    ended = await (await other(lab, api, model="m")).ask("Go.")
    assert (ended.ending, "holds 5,000 tokens" in ended.message) == (Ending.CONTEXT_FULL, True)


@pytest.mark.parametrize("stop", ["end_turn", "stop_sequence"])
async def test_a_call_runs_whatever_reason_is_given_for_the_stop(lab, api, stop):
    api.script(Reply("I will.", use("write", text="x"), stop=stop), Reply("Done.", stop="tool_use"))
    conversation = await other(lab, api)
    assert (await conversation.ask("Go.")).ending is Ending.DONE
    assert (lab.runs, len(api.requests)) == ([["write", {"text": "x"}]], 2)
    assert [each.stop_reason for each in lab.seen(events.ReplyFinished)] == ["tool_use", "end_turn"]


@pytest.mark.parametrize(
    "written",
    [
        "<function=write>\n<parameter=text>\nx\n</parameter>\n</function>\n</tool_call>",
        'I will write.\n<tool_call>{"name": "other", "arguments": {}}</tool_call>',
        '[TOOL_CALLS]write[ARGS]{"text": "x"}',
        "<|channel|>commentary to=functions.write<|message|>{}",
        "<｜tool▁calls▁begin｜>write",
        '{"name": "write", "parameters": {"text": "x"}}',
        '```json\n{\n  "name": "write",\n  "arguments": {}\n}\n```',
        '[write(text="x")]',
    ],
)
def test_a_call_that_is_written_as_text_is_markup(written):
    assert has_markup(written, ["write"])


@pytest.mark.parametrize(
    "answer",
    ["Use `<tool_call>`.", "```\n<|im_start|>\n```", '{"name": "AGR3"}', "log(2) < 1 |> 0"],
)
def test_quoted_markup_and_other_json_are_answers(answer):
    assert not has_markup(answer, ["write"])


async def test_markup_is_never_the_answer(lab, api):
    call = '<tool_call>{"name": "lab__write", "arguments": {"text": "x"}}</tool_call>'
    api.script(call, call, call, call, "<think>Hm.</think>\n\nDone.<|im_end|>")
    conversation = await other(lab, api)
    ended = await conversation.ask("Go.")
    assert (ended.ending, "no tool was run" in ended.message) == (Ending.FAILED, True)
    assert (await conversation.proceed()).ending is Ending.DONE
    assert [(r.thinking, r.text) for r in lab.seen(events.ReplyFinished)] == [("Hm.", "Done.")]
    assert "".join(each.text for each in lab.seen(events.TextStreamed)) == "Done."
    assert lab.runs == []


def test_a_local_server_gets_a_schema_in_the_keywords_that_it_reads():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}
    properties = {
        "any": True,
        "gene": {"type": "string", "pattern": "[A-Z]", "description": "A gene."},
        "n": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 3},
        "mode": {"oneOf": [{"const": "a"}, {"type": "array", "items": True}]},
        "tree": {"$ref": "#/$defs/Node"},
    }
    anything = {"description": "Any value."}
    last = {"type": "object", "properties": {"next": anything}}
    assert simplified({"type": "object", "properties": properties, "$defs": {"Node": node}}) == {
        "type": "object",
        "properties": {
            "any": anything,
            "gene": {"type": "string", "description": "A gene. (pattern: [A-Z])"},
            "n": {"type": "integer", "description": "(default: 3)"},
            "mode": {
                "anyOf": [{"type": "string", "enum": ["a"]}, {"type": "array", "items": anything}]
            },
            "tree": {"type": "object", "properties": {"next": last}},
        },
    }


def test_references_that_multiply_are_written_out_only_so_far():
    twice = lambda n: {key: {"$ref": f"#/$defs/{n + 1}"} for key in "ab"}  # noqa: E731
    parts = {str(n): {"type": "object", "properties": twice(n)} for n in range(60)}
    assert len(json.dumps(simplified(parts["0"] | {"$defs": parts}))) < 200_000


@pytest.mark.parametrize(
    ("schema", "sent", "decoded"),
    [
        ({"type": "array", "items": {"type": "integer"}}, '["1", 2]', [1, 2]),
        ({"properties": {"on": {"type": "boolean"}}}, '{"on": "True"}', {"on": True}),
        ({"anyOf": [{"type": "number"}, {"type": "null"}]}, "null", None),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": ["string", "integer"]}, "007", "007"),
        ({"type": ["string", "array"]}, "[1]", "[1]"),
        ({}, "3", "3"),
        ({"type": "integer"}, "2.5", "2.5"),
        ({"type": "array"}, "[result:3/genes]", "[result:3/genes]"),
    ],
)
def test_quoted_values_are_decoded_only_where_no_text_is_allowed(schema, sent, decoded):
    assert unquoted({"x": sent}, {"type": "object", "properties": {"x": schema}}) == {"x": decoded}


@pytest.mark.parametrize(
    ("name", "forms"),
    [("ward", ["adaptive"] * 2), ("ward-4-5", ["adaptive", "enabled", "enabled"])],
)
async def test_the_form_of_thinking_is_learned_from_a_refusal(lab, api, name, forms):
    api.key, api.strict = None, False
    refusal = Failure(400, "invalid_request_error", "adaptive thinking is not supported")
    api.script(*[refusal] * (len(forms) - 2), "One.", "Two.")
    conversation = await other(lab, api, provider="foundry", model=name, thinking=True)
    for question in ("One?", "Two?"):
        assert (await conversation.ask(question)).ending is Ending.DONE
    assert [request.body["thinking"]["type"] for request in api.requests] == forms


@pytest.mark.parametrize("place", ["variable", "service"])
async def test_ollama_is_told_its_port_and_where_the_model_was_pulled(lab, monkeypatch, place):
    manifest = lab.folder / "manifests/registry.ollama.ai/library/qwen3/latest"
    manifest.parent.mkdir(parents=True)
    manifest.touch()
    monkeypatch.setattr(local_model, "_OLLAMA_FOLDERS", ("/absent", str(lab.folder)))
    variables = {"HOME": "/absent"} | ({"OLLAMA_MODELS": "/srv/m"} if place == "variable" else {})
    command = ["sh", "-c", "echo $OLLAMA_HOST $OLLAMA_MODELS; exit 1"]
    agent = {"model": "qwen3", "command": command, "base_url": f"http://127.0.0.1:{free_port()}"}
    conversation = await lab.open(lab.server(network="sealed"), agent=agent)
    lab.workspace.config.variables.update(variables)
    with pytest.raises(Unreachable) as failure:
        await conversation.connect()
    folder = variables.get("OLLAMA_MODELS", lab.folder)
    assert f"{agent['base_url'].removeprefix('http://')} {folder}" in str(failure.value)


AWS = {"AWS_ACCESS_KEY_ID": "AKIAMADEUP", "AWS_SECRET_ACCESS_KEY": "made-up-signing-secret"}


@pytest.mark.parametrize(
    ("agent", "variables", "path", "proof"),
    [
        (
            {"provider": "bedrock", "region": "eu-west-2", "model": "claude-haiku-4-5"},
            AWS,
            "/model/claude-haiku-4-5/invoke-with-response-stream",
            "AWS4-HMAC-SHA256 Credential=AKIAMADEUP/",
        ),
        (
            {"provider": "vertex", "region": "eu", "project": "ward", "api_key": "made-up-token"},
            {},
            "/projects/ward/locations/eu/publishers/anthropic/models/claude-haiku-5-5:streamRaw",
            "Bearer made-up-token",
        ),
        (
            {"provider": "foundry"},
            {"ANTHROPIC_FOUNDRY_API_KEY": "made-up-foundry-key"},
            "/v1/messages",
            "made-up-foundry-key",
        ),
    ],
    ids=["bedrock", "vertex", "foundry"],
)
async def test_a_cloud_runs_a_turn_and_the_ledger_has_its_real_bytes(
    lab, api, agent, variables, path, proof
):
    api.key = None
    conversation = await lab.open(agent=agent | {"base_url": api.url}, variables=variables)
    api.script(Failure(429), Reply("Größe 0.10", use("write", seconds=1e-9)), "Done.")
    assert (await conversation.ask("Wie groß? 🧬")).ending is Ending.DONE
    first = api.requests[0]
    assert first.path.startswith(path)
    assert proof in str(first.headers)
    assert KEY not in str(first.headers)
    assert [request.text.count("cache_control") for request in api.requests] == [2, 2, 2]
    entries = lab.entries("model")
    assert {entry.destination for entry in entries} == {api.url.removeprefix("http://")}
    bodies = [await conversation.request_body(entry.id) for entry in entries]
    assert bodies == [request.raw for request in api.requests]


async def test_a_sealed_model_gets_everything_and_nothing_leaves(lab, api):
    port = free_port()
    agent = {"command": [sys.executable, LOCAL_MODEL, str(port), api.url.rpartition(":")[2]]}
    agent["base_url"] = f"http://127.0.0.1:{port}"
    private = lab.server(network="sealed", private=True, to_model="never")
    conversation = await lab.open(private, agent=agent)
    assert conversation.recipient.verdict == "may-leave"
    assert (await conversation.ask("Who is there?")).ending is Ending.DONE
    assert conversation.recipient.verdict == "stays"
    answer = lab.seen(events.ReplyFinished)[-1].text
    assert "TCGA-AB-1234, TCGA-CD-5678; top gene AGR3" in answer
    assert "Way out: False" in answer
    assert {entry.outcome for entry in lab.entries()} == {"local"}
    assert "stays" in await lab.workspace.model.check()

    await conversation.ask("Is it AGR3?")
    for reveal in (False, True):
        assert (
            "AGR3" in await export(lab.workspace, conversation.id, "json", reveal=reveal)
        ) == reveal

    await lab.workspace.reload(replace(lab.workspace.config, agent=AgentSettings()))
    for either in (conversation, await lab.resume(conversation.id)):
        with pytest.raises(Stopped, match=r"meant for the local model, and the model is now at"):
            await either.ask("And now?")
    assert api.requests == []


async def test_a_local_model_that_fails_shows_its_last_lines(lab):
    command = [sys.executable, "-c", "raise SystemExit('no such file: model.gguf')"]
    agent = {"command": command, "base_url": f"http://127.0.0.1:{free_port()}"}
    conversation = await lab.open(lab.server(network="sealed"), agent=agent)
    with pytest.raises(Unreachable, match=r"(?s)status 1.*no such file: model\.gguf"):
        await conversation.ask("Go.")


async def test_what_was_released_to_one_destination_does_not_follow_to_another(lab, api):
    conversation = await lab.open(lab.server(private=True, to_model="ask", to_model_allow=["*"]))
    api.script(Reply(use("patients")), "Done.")
    await conversation.ask("Go.")
    with MessagesApi() as second:
        await lab.workspace.reload(replace(lab.workspace.config, base_url=second.url))
        with pytest.raises(Stopped, match="was meant for 127"):
            await (await lab.resume(conversation.id)).ask("More.")


async def test_a_token_and_a_workspace_are_sent_and_a_missing_workspace_is_named(lab, api):
    api.script(Failure(400, message="This key needs the anthropic-workspace-id header"), "Done.")
    variables = {"ANTHROPIC_AUTH_TOKEN": KEY}
    conversation = await lab.open(api_key="", variables=variables)
    assert "Check ANTHROPIC_WORKSPACE_ID" in (await conversation.ask("Go.")).message
    lab.workspace.config.variables["ANTHROPIC_WORKSPACE_ID"] = "wrkspc_1"
    assert (await conversation.proceed()).ending is Ending.DONE
    assert [r.headers.get("anthropic-workspace-id") for r in api.requests] == [None, "wrkspc_1"]


class Socks(socketserver.BaseRequestHandler):
    """Takes any name, looks none up, and joins the connection to the stand-in API."""

    def handle(self):
        self.request.recv(99)
        self.request.sendall(b"\5\0")
        self.server.asked.append(self.request.recv(999)[5:-2].decode())
        self.request.sendall(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(self.server.target) as onward:
            threading.Thread(target=copy, args=(onward, self.request), daemon=True).start()
            copy(self.request, onward)


def copy(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)


@pytest.fixture
def socks(api, monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as proxy:
        proxy.asked, proxy.daemon_threads = [], True
        proxy.target = "127.0.0.1", int(api.url.rpartition(":")[2])
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        yield proxy
        proxy.shutdown()


@pytest.mark.parametrize("address", ["http://model.invalid", None])
async def test_a_socks_proxy_is_used_but_never_for_this_machine(lab, api, socks, address):
    api.script("Done.")
    conversation = await lab.open(base_url=address or api.url)
    assert (await conversation.ask("Go.")).ending is Ending.DONE
    assert socks.asked == ["model.invalid"] * bool(address)


@pytest.mark.parametrize(
    ("name", "value"), [("SSL_CERT_FILE", "/absent.pem"), ("ALL_PROXY", "x://y")]
)
async def test_a_network_setting_that_cannot_work_is_named(lab, socks, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    conversation = await lab.open(base_url="https://model.invalid")
    with pytest.raises(UsageError, match=name):
        await conversation.connect()


async def test_the_check_has_a_tool_called_and_says_whether_the_tools_fit(lab, api):
    conversation = await lab.open()
    await conversation.connect()
    check = partial(lab.workspace.model.check, conversation.tools.setup)
    call = Reply(use("get_weather", city="Paris"))
    api.script(call, "OK", call, Failure(400, message="prompt is too long"), "Sunny.", Failure(404))
    assert re.search(
        r"made a tool call\. The instructions and \d+ tools take [\d,]+", await check()
    )
    for words in ("tools do not fit", "made no tool call. It said: Sunny", "no such model"):
        with pytest.raises(PortholeError, match=words):
            await check()
    assert [json.loads(e.content) for e in lab.entries("model")] == [r.body for r in api.requests]
