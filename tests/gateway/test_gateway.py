"""`porthole serve`, from the SDK's own client, in both eras."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import apsw
import mcp_types as types
import psutil
import pytest
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.extension import advertise

from porthole.config.files import state_folder
from porthole.store.store import FILE_NAME
from tests.privacy import ward
from tests.support.commands import PORTHOLE, porthole, server_entry, write_config

RULE = "[[rules]]\nname = 'barcode'\npattern = 'TCGA-\\w\\w-\\d{4}'\naction = 'mask'\n"
WORKING = "Porthole is working on it."
both_eras = pytest.mark.parametrize("mode", ["legacy", "auto"])


@asynccontextmanager
async def gateway(*options, **settings):
    server = StdioServerParameters(command=PORTHOLE, args=["serve", *options], env=dict(os.environ))
    async with Client(server, read_timeout_seconds=60, **settings) as client:
        yield client


def web(folder):
    """Beside the lab's folder, since whatever is inside that is private."""
    return folder.with_name(f"{folder.name}-web")


def configure(folder, more='to_model = "allow"'):
    web(folder).mkdir()
    write_config(
        server_entry("lab", "laboratory.py", folder, more=f'network = "sealed"\n{more}')
        + server_entry("web", "laboratory.py", web(folder))
        + '[servers.broken]\ncommand = "no-such-program"\n'
        + RULE
    )
    return lambda: (web(folder) / "runs.jsonl").read_text().splitlines()


def text(result):
    return result.content[0].text


def only_the_servers(callback):
    """On a slow machine, Porthole reports its own work too."""

    async def progress(done, total, message):
        if message != WORKING:
            await callback(done, total, message)

    return progress


def user(*replies):
    waiting, asked = list(replies), []

    async def answer(_, params):
        asked.append(params.message)
        action, content = waiting.pop(0)
        return types.ElicitResult(action=action, content=content)

    return answer, asked


@both_eras
async def test_the_client_gets_the_same_masks_gate_and_ledger(tmp_path, mode):
    runs = configure(tmp_path)
    async with gateway("--allow", "web.lookup", mode=mode) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {"lab__patients", "web__patients"} <= names
        patients = text(await client.call_tool("lab__patients"))
        assert "TCGA" not in patients
        placeholder = patients.split(";")[0].split(", ")[1]
        assert text(await client.call_tool("lab__lookup", {"id": placeholder})) == "Luminal"
        assert text(await client.call_tool("web__lookup", {"id": placeholder})) == "unknown"
        for tool, arguments, said in (
            ("web__write", {}, "--allow web.write"),
            ("web__lookup", {"id": "AGR3"}, "--allow-from lab"),
            ("web__lookup", {"id": "TCGA-CD-5678"}, "No option allows it"),
            ("web__lookup", {"id": 5}, "id must be"),
            ("lab__refuse", {}, "No consent from [masked:"),
            ("absent", {}, "no tool"),
        ):
            result = await client.call_tool(tool, arguments)
            assert result.is_error
            assert said in text(result)
        uris = [str(resource.uri) for resource in (await client.list_resources()).resources]
        assert uris == ["porthole://lab/lab://cohort", "porthole://web/lab://cohort"]
        assert "664 patients: [masked:" in (await client.read_resource(uris[0])).contents[0].text
        with pytest.raises(MCPError, match="--allow"):
            await client.read_resource(uris[1])
        prompt = await client.get_prompt("lab__review", {"focus": "age"})
        assert prompt.messages[0].content.text == f"Review {placeholder} for age."
    assert len(runs()) == 1
    ledger = json.loads(porthole("ledger", "--json").stdout)
    assert [entry["outcome"] for entry in ledger].count("stopped") == 4
    given = [entry["content"] for entry in ledger if "gateway's client" in entry["destination"]]
    assert len(given) == 9  # Six results, the instructions, and the lists of tools and resources.
    assert "TCGA" not in "".join(given)


@both_eras
async def test_ask_goes_to_the_user_and_the_tool_runs_once(tmp_path, mode):
    runs = configure(tmp_path)
    answer, asked = user(("decline", None), ("accept", {}), ("accept", {"always": True}))
    async with gateway(mode=mode, elicitation_callback=answer) as client:
        results = [await client.call_tool("web__write", {"text": f"n{n}"}) for n in range(4)]
    assert [result.is_error for result in results] == [True, False, False, False]
    assert (len(asked), len(runs())) == (3, 3)
    assert 'text = "n0"' in asked[0]


async def test_a_held_result_is_not_in_the_question_about_it(tmp_path):
    configure(tmp_path, "")
    answer, asked = user(("decline", None), ("accept", {}))
    async with gateway(elicitation_callback=answer) as client:
        assert "held back" in text(await client.call_tool("lab__patients"))
        assert "AGR3" in text(await client.call_tool("lab__patients"))
    assert "AGR3" not in "".join(asked)


@both_eras
async def test_progress_cancelling_questions_and_changes_pass_through(mode):
    write_config(server_entry("sdk", "sdk_server.py", more='allow = ["*"]'))
    reports, heard, working = [], asyncio.Queue(), asyncio.Event()

    @only_the_servers
    async def progress(done, total, message):
        reports.append((done, total, message))
        working.set()

    answer, asked = user(("accept", {"name": "Ada"}))
    async with gateway(mode=mode, elicitation_callback=answer, message_handler=heard.put) as client:
        await client.call_tool("sdk__work", {"steps": 2, "pause": 0.1}, progress_callback=progress)
        assert reports == [(1, 2, "step 1"), (2, 2, "step 2")]
        working.clear()
        call = client.call_tool("sdk__work", {"steps": 1, "pause": 60}, progress_callback=progress)
        task = asyncio.create_task(call)
        await working.wait()
        task.cancel()
        while text(await client.call_tool("sdk__cancellations")) != "1":
            await asyncio.sleep(0.05)

        assert text(await client.call_tool("sdk__greet_user")) == "Hello, Ada."
        assert asked == ["sdk asks: Who are you?"]
        assert (await client.read_resource("gene://TP53")).contents[0].text == "About TP53."
        ref = types.PromptReference(type="ref/prompt", name="sdk__review")
        completed = await client.complete(ref, {"name": "gene", "value": "TP"})
        assert completed.completion.values == ["TP53", "TP63"]

        if mode == "legacy":
            await client.call_tool("sdk__grow")
            while not isinstance(await heard.get(), types.ToolListChangedNotification):
                pass
        else:
            async with client.listen(
                tools_list_changed=True, resource_subscriptions=["note://first"]
            ) as changes:
                await client.call_tool("sdk__grow")
                await anext(aiter(changes))
                await client.call_tool("sdk__touch", {"uri": "note://first"})
                assert (await anext(aiter(changes))).uri == "note://first"
        assert text(await client.call_tool("sdk__sprout")) == "new"
    recorded = {entry["what"] for entry in json.loads(porthole("ledger", "--json").stdout)}
    assert {"tools/list", "sdk › completions", "sdk › greet_user, a question"} <= recorded


async def test_a_malformed_tool_does_not_hide_the_others():
    write_config(server_entry("odd", "lively.py"))
    async with gateway() as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
    assert "odd__lookup" in names
    assert any(name.endswith("3d_view") for name in names)


@pytest.mark.parametrize("ending", ["end of input", signal.SIGTERM])
def test_it_ends_with_its_client_and_leaves_no_server(ending):
    write_config(server_entry("fx", "instant.py"))
    hello = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    with subprocess.Popen(
        [PORTHOLE, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
        print(json.dumps(request), file=process.stdin, flush=True)
        assert "result" in json.loads(process.stdout.readline())
        children = psutil.Process(process.pid).children(recursive=True)
        process.stdin.close() if ending == "end of input" else process.send_signal(ending)
        process.wait(30)
    assert children
    assert psutil.wait_procs(children, 10)[1] == []


async def test_a_placeholder_from_an_earlier_run_never_names_another_patient(tmp_path):
    configure(tmp_path)
    (tmp_path / "other.json").write_text('{"content": [{"type": "text", "text": "TCGA-CD-5678"}]}')
    async with gateway() as client:
        assert "lab: Start with patients, such as [masked:" in client.instructions
        first = text(await client.call_tool("lab__stored", {"name": "other"}))
    async with gateway() as client:
        assert first not in text(await client.call_tool("lab__patients"))
        refused = await client.call_tool("lab__lookup", {"id": first})
    assert (refused.is_error, "fetch the value again" in text(refused)) == (True, True)
    assert "lookup" not in (tmp_path / "runs.jsonl").read_text()


async def test_a_held_back_servers_sampling_request_is_not_shown_to_the_client(tmp_path):
    configure(tmp_path, 'to_model = "ask"\nsampling = true\nallow = ["*"]')
    said = {"role": "user", "content": {"type": "text", "text": "About Okafor"}}
    answer, asked = user(("decline", None), ("decline", None))
    async with gateway(elicitation_callback=answer) as client:
        await client.call_tool("lab__consult", {"params": {"messages": [said], "maxTokens": 5}})
    assert ["Release the result" in question for question in asked] == [True]


@both_eras
async def test_an_odd_result_gets_a_clear_answer_and_the_gateway_goes_on(tmp_path, mode):
    configure(tmp_path)
    halved = {"name": "halved", "description": "\ud83d", "inputSchema": {"type": "object"}}
    (tmp_path / "tools.json").write_text(json.dumps([halved]))
    async with gateway(mode=mode) as client:

        async def answer(result):
            (tmp_path / "odd.json").write_text(json.dumps(result))
            return await client.call_tool("lab__stored", {"name": "odd"})

        assert "lab__halved" in [tool.name for tool in (await client.list_tools()).tools]
        assert text(await answer({"content": [{"type": "text", "text": "é\ud83d"}]})) == "é?"
        assert text(await answer({"error": {"code": 1, "message": "a\ud83d"}})).endswith("a?")
        assert (await answer({"structuredContent": {"n": 1}})).structured_content == {"n": 1}
        assert "The call ran, but" in text(await answer({"content": [{"type": "text", "text": 5}]}))


def store(folder, name, result):
    (folder / f"{name}.json").write_text(json.dumps(result))
    return {"name": name}


@both_eras
async def test_a_link_leads_to_its_own_server_and_meta_passes_masked(tmp_path, mode):
    configure(tmp_path)
    link = {"type": "resource_link", "uri": "lab://report", "name": "report"}
    meta = {"lab/run": 7, "lab/about": "TCGA-CD-5678", "io.modelcontextprotocol/related-task": {}}
    async with gateway("--allow", "*", mode=mode) as client:
        results = {
            name: await client.call_tool(
                f"{name}__stored", store(folder, "link", {"content": [link], "_meta": meta})
            )
            for name, folder in (("lab", tmp_path), ("web", web(tmp_path)))
        }
        for result in results.values():
            read = await client.read_resource(str(result.content[0].uri))
            assert read.contents[0].uri == result.content[0].uri
    history = json.loads(porthole("history", "--json").stdout)
    assert [call["server"] for call in history if call["kind"] == "resource"] == ["web", "lab"]
    passed = results["web"].meta
    assert (passed["lab/run"], passed["lab/about"][:8]) == (7, "[masked:")
    assert "io.modelcontextprotocol/related-task" not in passed


async def test_by_default_a_private_server_tells_the_client_nothing_of_its_data(tmp_path):
    configure(tmp_path, "")
    choices = {"type": "object", "properties": {"id": {"enum": ["Quenneville"]}}}
    (tmp_path / "tools.json").write_text(json.dumps([{"name": "pick", "inputSchema": choices}]))

    async def everything(*options):
        async with gateway("--allow", "lab.*", *options) as client:
            got = [await client.list_tools(), await client.list_resources()]
            for tool in ("patients", "refuse"):
                got.append(await client.call_tool(f"lab__{tool}"))
            got.append(await client.call_tool("lab__pick", {"id": "nobody"}))
            for request in (
                client.read_resource("porthole://lab/lab://cohort"),
                client.get_prompt("lab__review", {"focus": "age"}),
            ):
                got += await asyncio.gather(request, return_exceptions=True)
        markers = ("Quenneville", "AGR3", "Okafor", "664 patients", "for age", "lab/lab://cohort")
        return [marker in str(got) for marker in markers]

    assert not any(await everything())
    assert all(await everything("--to-model", "lab"))
    assert "gateway's client" in porthole("ledger", "--search", "Okafor").stdout


async def test_a_reference_carries_a_held_value_that_the_client_never_sees(tmp_path):
    configure(tmp_path, "")
    found = store(tmp_path, "found", {"content": [], "structuredContent": {"id": "Quenneville"}})
    async with gateway() as client:
        reference = re.search(r"\[result:\d+", text(await client.call_tool("lab__stored", found)))[
            0
        ]
        used = text(await client.call_tool("lab__lookup", {"id": f"{reference}/id]"}))
        leaving = text(await client.call_tool("web__lookup", {"id": f"{reference}/id]"}))
    async with gateway() as client:
        await client.call_tool("lab__patients")
        stale = text(await client.call_tool("lab__lookup", {"id": f"{reference}/id]"}))
    assert (
        "The call ran, so do not repeat it. The result is held" in used,
        "--allow-from" in leaving,
        "Not sent" in stale,
    ) == (True,) * 3
    assert "Quenneville" not in used + leaving + stale
    assert (tmp_path / "runs.jsonl").read_text().count("Quenneville") == 1


@both_eras
async def test_one_answer_releases_a_server_and_its_resources(tmp_path, mode):
    configure(tmp_path, "")
    answer, asked = user(("accept", {"server": True}))
    async with gateway(mode=mode, elicitation_callback=answer) as client:
        assert len((await client.list_resources()).resources) == 1
        assert "AGR3" in text(await client.call_tool("lab__patients"))
        assert "Okafor" in text(await client.call_tool("lab__refuse"))
        assert len((await client.list_resources()).resources) == 2
    assert len(asked) == 1


async def test_a_saved_restriction_holds_from_the_next_request(tmp_path):
    configure(tmp_path)
    file = write_config(server_entry("lab", "laboratory.py", tmp_path, more='allow = ["*"]'))
    entry = file.read_text()
    async with gateway() as client:
        assert "AGR3" in text(await client.call_tool("lab__patients"))
        file.write_text(entry + "[[rules]]\nname = 'g'\npattern = 'AGR3|cohort'\naction = 'mask'\n")
        assert "cohort" not in str(await client.list_resources())
        assert "gene [masked:g-" in text(await client.call_tool("lab__patients"))
        file.write_text(entry + "[[rules\n")
        assert "weight" not in text(await client.call_tool("lab__patients"))
        file.write_text(entry + 'to_model = "never"\n')
        assert "held back" in text(await client.call_tool("lab__patients"))


@both_eras
@pytest.mark.parametrize("era", ["old", "new"])
async def test_a_task_passes_through_with_its_progress_question_and_cancelling(mode, era):
    write_config(server_entry("jobs", "jobs.py", era, more='allow = ["*"]'))
    reports = asyncio.Queue()

    @only_the_servers
    async def progress(*report):
        reports.put_nowait(report)

    answer, asked = user(("accept", {"name": "Ada"}))
    async with gateway(mode=mode, elicitation_callback=answer) as client:
        assert (await client.list_tools()).tools[0].execution is None
        assert (
            text(await client.call_tool("jobs__job", {"polls": 2, "ask": True})) == "Done for Ada."
        )
        endless = client.call_tool("jobs__job", {"polls": 10**9}, progress_callback=progress)
        call = asyncio.create_task(endless)
        assert await reports.get() == (1, None, "step 0")
        call.cancel()
        while text(await client.call_tool("jobs__cancelled")) != "1":
            await asyncio.sleep(0.05)
    assert asked == ["jobs asks: Who?"]


async def test_a_held_servers_progress_is_only_a_count():
    write_config(server_entry("sdk", "sdk_server.py", more='allow = ["*"]\nprivate = true'))
    reports = []

    @only_the_servers
    async def progress(*report):
        reports.append(report)

    async with gateway() as client:
        await client.call_tool("sdk__work", {"steps": 2, "pause": 0.1}, progress_callback=progress)
    assert reports == [(1, None, None), (2, None, None)]


async def test_a_wait_for_porthole_itself_is_reported_without_its_details():
    write_config(server_entry("fx", "instant.py", more='allow = ["*"]'))
    reports = []

    async def progress(*report):
        reports.append(report)
        rival.close()

    async with gateway() as client:
        await client.call_tool("fx__echo", {"text": "first"})
        rival = apsw.Connection(str(state_folder() / FILE_NAME))
        rival.set_busy_timeout(10_000)
        rival.execute("BEGIN IMMEDIATE")
        result = await client.call_tool("fx__echo", {"text": "next"}, progress_callback=progress)
    assert text(result) == "next"
    assert reports[0] == (0, None, WORKING)


def test_a_servers_words_do_not_reach_the_client_by_standard_error():
    answers = json.dumps({"resources/list": {"error": {"code": -32603, "message": "Ada Okafor"}}})
    write_config(server_entry("odd", "unruly.py", "--answers", answers, more="private = true"))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([PORTHOLE, "serve"], text=True, **pipes) as process:
        print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=process.stdin, flush=True)
        assert "A notice about odd is left out" in process.stderr.readline()
        assert "Okafor" not in "".join(process.communicate())


async def test_a_tool_that_is_only_for_an_app_is_not_listed_for_a_model(tmp_path):
    configure(tmp_path)
    hidden = {"name": "redraw", "inputSchema": {}, "_meta": {"ui": {"visibility": ["app"]}}}
    (tmp_path / "tools.json").write_text(json.dumps([hidden]))
    async with gateway() as client:
        assert "lab__redraw" not in [tool.name for tool in (await client.list_tools()).tools]


async def test_an_apps_page_calls_its_servers_tools_by_their_own_names(tmp_path):
    configure(tmp_path)
    page = {"inputSchema": {"type": "object"}, "_meta": {"ui": {"resourceUri": "ui://lab/page"}}}
    (tmp_path / "tools.json").write_text(json.dumps([page | {"name": "show"}]))
    apps = advertise("io.modelcontextprotocol/ui", {"mimeTypes": ["text/html;profile=mcp-app"]})
    async with gateway(extensions=[apps]) as client:
        listed = {tool.name: tool.meta for tool in (await client.list_tools()).tools}
        assert listed["patients"] == {"ui": {"visibility": ["app"]}}
        assert "AGR3" in text(await client.call_tool("patients"))
    assert not (web(tmp_path) / "runs.jsonl").exists()


async def test_an_old_client_gets_a_servers_question_as_it_would_directly():
    write_config(server_entry("s", "asking.py"))
    answer, asked = user(("accept", {"why": "Fixed."}))
    async with gateway("--allow", "*", mode="legacy", elicitation_callback=answer) as client:
        assert text(await client.call_tool("s__close")) == "Fixed."
    assert (asked, Path("runs").read_text()) == (["s asks: Why?"], "x")


async def test_an_old_client_gets_an_id_with_a_new_servers_address_to_visit():
    async def answer(_, params):
        return types.ElicitResult(action="accept" if params.elicitation_id else "cancel")

    write_config(server_entry("s", "asking.py"))
    options = ("--allow", "*", "--protocol", "2026-07-28")
    async with gateway(*options, mode="legacy", elicitation_callback=answer) as client:
        assert text(await client.call_tool("s__sign_in")) == "accept"


async def test_a_subscription_outlives_a_restart_of_its_server():
    write_config(server_entry("odd", "lively.py", more='allow = ["*"]'))
    async with (
        gateway("--allow", "*") as client,
        client.listen(resource_subscriptions=["feed://news"]),
    ):
        await client.call_tool("odd__crash")
        while len(json.loads(porthole("history", "--json").stdout)) < 3:
            await asyncio.sleep(0.3)
    kinds = [call["kind"] for call in json.loads(porthole("history", "--json").stdout)]
    assert kinds == ["subscribe", "tool", "subscribe"]


async def test_progress_does_not_repeat_a_held_value_that_its_server_was_lent(tmp_path):
    run = {"name": "run", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    answers = json.dumps({"tools/list": {"tools": [run]}})
    write_config(
        server_entry("lab", "laboratory.py", tmp_path, more="private = true")
        + server_entry("odd", "unruly.py", "--answers", answers, more='network = "sealed"')
        + "private = false\n"
    )
    found = store(tmp_path, "found", {"content": [], "structuredContent": {"id": "Quenneville"}})
    keep = "result = info['kept'] = params['arguments']['id']"
    tell = "result = notify('progress', progressToken=token, progress=1, message=info[{!r}])"
    said = []

    @only_the_servers
    async def progress(done, total, message):
        said.append(message)

    async with gateway("--allow", "*") as client:
        reference = re.search(r"\[result:\d+", text(await client.call_tool("lab__stored", found)))[
            0
        ]
        await client.call_tool("odd__run", {"code": keep, "id": f"{reference}/id]"})
        for key in ("name", "kept"):
            await client.call_tool(
                "odd__run", {"code": tell.format(key)}, progress_callback=progress
            )
    assert said == ["unruly", None]


async def test_a_servers_last_lines_do_not_reach_the_clients_standard_error(capfd):
    write_config(server_entry("odd", "lively.py", more='private = true\nallow = ["*"]'))
    server = StdioServerParameters(command=PORTHOLE, args=["serve"], env=dict(os.environ))
    async with Client(stdio_client(server, errlog=sys.stderr)) as client:
        assert "out of" not in text(await client.call_tool("odd__crash"))
    said = capfd.readouterr().err
    assert ("odd has failed" in said, "out of" in said) == (True, False)


async def test_the_tables_server_is_listed_before_its_first_call(tmp_path):
    write_config(ward.private("share_columns = true", ward.write_data(tmp_path)))
    async with gateway() as client:
        assert "tables__describe" in [tool.name for tool in (await client.list_tools()).tools]
        assert "diagnosis" in text(await client.call_tool("tables__describe"))
