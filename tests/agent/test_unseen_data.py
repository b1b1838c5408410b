"""Whole tasks on data that the model never gets, through the real command and real servers."""

import base64
import json
import re
from pathlib import Path

from tests.support.commands import PORTHOLE, porthole, write_config
from tests.support.messages_api import Reply, use
from tests.support.terminal_screen import Terminal

WARDS = {"Quillfeather": 150.25, "Vexmoorish": 120.25}


def test_two_commands_answer_from_a_folder_of_csv_files(api):
    write_config("")
    Path("data").mkdir()
    rows = [
        (f"MRN44{at}{n:04}", ward, str(mean + n % 2))
        for at, (ward, mean) in enumerate(WARDS.items())
        for n in range(12)
    ]
    Path("data/patients.csv").write_text("\n".join(["mrn,ward,sbp", *map(",".join, rows)]))
    api.script(
        Reply(use("describe")),
        Reply(use("summarize", table="patients", by=["ward"], measures=["mean(sbp)"])),
        "By ward:\n[result:2/rows]",
    )
    assert porthole("private", "data", "--to-model", "never", "--share-columns").returncode == 0
    done = porthole("ask", "Does blood pressure differ between wards?", env=api.env)
    assert "sbp" in api.requests[1].results[0]
    assert "/rows/N/mean(sbp) (number)" in api.requests[2].results[0]
    assert done.stdout.splitlines()[2:6] == [
        "| ward         |  n | mean(sbp) |",
        "|--------------|---:|----------:|",
        "| Quillfeather | 12 |     150.8 |",
        "| Vexmoorish   | 12 |     120.8 |",
    ]
    exports = [porthole("export", "last", "--format", it).stdout for it in ("md", "html", "json")]
    outside = "".join([*(request.text for request in api.requests), *exports])
    cells = {cell for row in rows for cell in row} | {"150.7", "150.8"}
    assert [cell for cell in cells if cell in outside] == []
    assert "Quillfeather</a></td>" in porthole("export", "last", "--format=html", "--reveal").stdout


def test_the_factor_that_best_predicts_survival_is_named_and_drawn(api):
    command = json.dumps([f"{PORTHOLE}-mofa", "--example", "--per-patient"])
    entry = 'network = "sealed"\nto_model = "never"\nshare_columns = true'
    write_config(f"[servers.mofa]\ncommand = {command}\n{entry}\n")
    best = "[result:2/rows/0/factor]"
    ranking = "SELECT factor FROM f ORDER BY p_value LIMIT 1"
    api.script(
        Reply(use("factor_survival")),
        Reply(use("query", sql=ranking, inputs={"f": "[result:1/factors]"})),
        Reply(use("plot_survival", factor=best)),
        f"It is {best}.\n[result:3]",
    )
    question = "Which factor best predicts survival? Plot it."
    with Terminal([PORTHOLE, "ask", question, "--media", "out"], (120, 100), api.env) as terminal:
        assert terminal.exit_status() == 0
    assert "It is Factor6." in terminal.text
    drawn = terminal.text.partition("It is Factor6.")[2]
    assert len(re.findall("[▀▄▖▗▘▝▞▚]", drawn)) > 50
    assert "Factor6" in drawn
    assert "request_release" not in api.requests[0].tools
    assert "/factors/N/p_value (number)" in api.requests[1].results[0]
    assert "a picture" in api.requests[3].results[0]
    assert "Factor6" not in json.dumps(api.requests[-1].body["messages"])
    [saved] = Path("out").glob("*.png")
    picture = base64.b64encode(saved.read_bytes()).decode()
    assert f"](data:image/png;base64,{picture})" in porthole("export", "last", "--reveal").stdout
    assert "base64" not in porthole("export", "last", "--format", "html").stdout
