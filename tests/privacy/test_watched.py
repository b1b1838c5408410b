"""A watched server's requests, through the real proxy."""

import pytest

from porthole.calls.caller import Caller
from porthole.config.layers import load
from porthole.models.calls import Call
from porthole.models.questions import Choice
from porthole.workspace.workspace import Workspace
from tests.calls.people import Model, entries


async def test_what_goes_to_loopback_is_not_said_to_have_stayed(study):
    async with Workspace(load()) as workspace:
        for text in ("first words", "second words"):
            await workspace.calls.run(Call("courier", "post", {"text": text}), Caller())
        await workspace.calls.run(Call("courier", "throw", {"text": "no words"}), Caller())
        assert [(it.kind, it.outcome) for it in reversed(entries(workspace, "words"))] == [
            ("tool", "may-leave"),
            ("request", "may-leave"),
            # The first call showed that this argument goes into a request.
            ("tool", "left"),
            ("request", "may-leave"),
            ("tool", "may-leave"),
        ]


async def test_allowing_a_host_when_asked_does_not_end_the_tools_grant(study):
    study.config.write_text(study.config.read_text().replace('["127.0.0.1"]', "[]"))
    study.trust()

    async def always(_):
        return Choice.ALWAYS

    async with Workspace(load()) as workspace:
        model = Model(workspace, Choice.CONVERSATION)
        model.caller.choose = always
        for text in "ab":
            await model.calls("courier", "post", text=text)
    assert (study.posted, len(model.questions)) == (["a", "b"], 1)


async def test_a_reload_hides_newly_private_data_from_a_running_server(study):
    async with Workspace(load()) as workspace:
        await workspace.servers.ready("courier")
        (study.folder / "ids.txt").write_text("PT-40417\n")
        study.edit('[[rules]]\nname = "ids"\nvalues = "ids.txt"\n')
        study.trust()
        assert await workspace.reload(load(), start=False) == ["courier"]


@pytest.mark.parametrize("arguments", [{"path": "all.csv"}, {}])
async def test_a_file_that_a_private_tool_wrote_is_private_though_no_result_held_its_rows(
    study, arguments
):
    async with Workspace(load()) as workspace:
        await workspace.calls.run(Call("clinic", "export", arguments), Caller())
        model = Model(workspace, allow=["courier.*"])
        told = await model.calls("courier", "upload", path="all.csv")
        assert (told.endswith("--allow-from clinic.export"), study.posted) == (True, [])
        assert "held back" in await Model(workspace, Choice.ONCE, Choice.DENY).calls(
            "courier", "upload", path="all.csv"
        )
        assert study.at_the_listener == {"file"}
