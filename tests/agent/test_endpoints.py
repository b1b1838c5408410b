"""Other places for the model: any Messages endpoint, a sealed local one, and the three clouds."""

import json
import socket
import socketserver
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from porthole.agent import events
from porthole.agent.endpoint import describe_model, model_recipient
from porthole.agent.events import Ending
from porthole.agent.export.formats import export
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
    agent = {"base_url": api.url, "api_key": "${OWN}"}
    api.script("Done.")
    conversation = await lab.open(agent=agent, variables={"OWN": api.key})
    assert (await conversation.ask("Go.")).ending is Ending.DONE


@pytest.mark.parametrize("context", [100, 1500])
async def test_a_request_that_was_cut_in_silence_is_noticed(lab, api, context):
    lab.store("long", {"content": [{"type": "text", "text": "word " * 1400}]})
    conversation = await lab.open(agent={"base_url": api.url, "api_key": KEY})
    api.context = context
    api.script(Reply(use("stored", name="long")), Reply(use("write", text="x")))
    ended = await conversation.ask("Go.")
    assert (ended.ending, f"read only {context:,} tokens" in ended.message) == (
        Ending.CONTEXT_FULL,
        True,
    )
    assert "write" not in [name for name, _ in lab.runs]


AWS = {"AWS_ACCESS_KEY_ID": "AKIAMADEUP", "AWS_SECRET_ACCESS_KEY": "made-up-signing-secret"}


@pytest.mark.parametrize(
    ("agent", "variables", "path", "proof"),
    [
        (
            {"provider": "bedrock", "region": "eu-west-2"},
            AWS,
            "/model/claude-haiku-5-5/invoke-with-response-stream",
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
    assert "cache_control" not in first.text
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
    with MessagesApi() as other:
        await lab.workspace.reload(replace(lab.workspace.config, base_url=other.url))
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
    conversation = await lab.open(base_url="https://model.invalid")
    monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=name):
        await conversation.connect()


async def test_the_check_makes_one_tiny_request_and_says_what_is_wrong(lab, api):
    await lab.open()
    api.script("OK.", Failure(404, message="model: nope"))
    assert "claude-haiku-5-5 answered at 127.0.0.1" in await lab.workspace.model.check()
    with pytest.raises(PortholeError, match="no such model"):
        await lab.workspace.model.check()
    assert [json.loads(e.content) for e in lab.entries("model")] == [r.body for r in api.requests]
    assert len(api.requests[0].raw) < 200
