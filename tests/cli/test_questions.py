"""Questions on a real terminal, with and without the background process."""

import json
import signal
import termios
from pathlib import Path

import pytest

from tests.support.commands import PORTHOLE, server_entry
from tests.support.messages_api import MessagesApi, Reply, use
from tests.support.terminal_screen import Terminal

ASK = "[[rules]]\nname = 'id'\npattern = 'P-\\d+'\naction = 'ask'\n"


def test_an_approval_shows_all_that_will_go_and_can_be_edited(configure):
    configure(server_entry("fx", "instant.py") + ASK)
    with Terminal([PORTHOLE, "call", "fx", "echo", f"text={'x' * 3000}\nP-77"]) as terminal:
        terminal.sees("Send it?")
        assert b"\x1b[7mP-77\x1b[0m" in terminal.output
        terminal.send('e\n{"text": "ed\\u0069ted"}\n')
        assert terminal.exit_status() == 0
        assert terminal.text.split()[-1] == "edited"
    with Terminal([PORTHOLE, "call", "fx", "echo", "text=P-1"], env={"NO_COLOR": "1"}) as terminal:
        terminal.send("y\n")  # Typed ahead, so it must not count.
        terminal.sees("Send it?")
        terminal.send("n\n")
        assert terminal.exit_status() == 4
        assert b"\x1b" not in terminal.output


def test_an_approval_of_claudes_call_says_where_the_result_goes(configure):
    configure(server_entry("fx", "instant.py", more='network = "sealed"'))
    with (
        MessagesApi(Reply(use("echo", text="hi")), Reply("Done.")) as api,
        Terminal([PORTHOLE, "ask", "Go", "--step"], env=api.env) as terminal,
    ):
        terminal.sees("Send it?")
        host = api.url.removeprefix("http://")
        assert f"Afterwards, its result goes to {host} if you release it." in terminal.text
        terminal.send("y\n")
        terminal.sees("Release it?")
        terminal.send("\nv\n")
        terminal.sees("│ hi")
        terminal.send("y\n")
        assert terminal.exit_status() == 0
        assert api.requests[-1].results == ["hi"]


def test_an_input_is_asked_for_unseen_and_a_servers_question_is_answered(configure):
    configure(server_entry("sdk", "sdk_server.py", more='env.KEY = "${input:key}"'))
    with Terminal([PORTHOLE, "call", "sdk", "greet_user"]) as terminal:
        terminal.sees("sdk needs key:")
        terminal.send("unseen-value-123\n")
        terminal.sees("sdk asks: Who are you?")
        terminal.send("y\nAda\n")
        assert terminal.exit_status() == 0
        assert "Hello, Ada." in terminal.text
        assert "unseen" not in terminal.text


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_at_a_hidden_prompt_leaves_the_terminal_echoing(configure, number):
    configure(server_entry("fx", "instant.py", more='env.KEY = "${input:key}"'))
    with Terminal([PORTHOLE, "rehearse", "fx", "fail"]) as terminal:
        terminal.sees("fx needs key:")
        assert not terminal_echoes(terminal)
        terminal.process.send_signal(number)
        assert terminal.exit_status() == 130
        assert terminal_echoes(terminal)


def asking(code):
    return Terminal([PORTHOLE, "call", "odd", "run", f"code={code}", "--json"], size=(200, 60))


def test_a_withdrawn_question_needs_no_answer_and_takes_none_from_the_next(configure):
    configure(server_entry("odd", "unruly.py"))
    code = """
question = {"message": "Fir" + "st?", "requestedSchema": {}}
send(id="q", method="elicitation/create", params=question)
while not os.path.exists("seen"): time.sleep(0.01)
notify("cancelled", requestId="q")
result = ask("elicitation/create", message="Sec" + "ond?", requestedSchema={})["result"]
send(id="r", method="elicitation/create", params=question)
time.sleep(0.2)"""
    with asking(code) as terminal:
        terminal.sees("Answer it?")
        Path("seen").touch()
        terminal.sees("Second?")
        terminal.send("y\n")
        assert terminal.exit_status() == 0
        assert '"action":"accept"' in terminal.text


def test_a_question_shows_its_choices_and_survives_a_malformed_field(configure):
    configure(server_entry("odd", "unruly.py"))
    fields = {
        "colour": {"type": "string", "oneOf": [{"const": "red", "title": "Red"}, {"const": "tan"}]},
        "tags": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}},
        "broken": 5,
    }
    schema = json.dumps({"type": "object", "properties": fields, "required": 3})
    code = f"result = ask('elicitation/create', message='Pick', requestedSchema={schema})['result']"
    with asking(code) as terminal:
        terminal.sees("Answer it?")
        terminal.send("y\nblue\nred\na, b\n\n")
        assert terminal.exit_status() == 0
        assert "red (Red)" in terminal.text
        assert '{"colour":"red","tags":["a","b"]}' in terminal.text


def terminal_echoes(terminal):
    return termios.tcgetattr(terminal.fd)[3] & termios.ECHO
