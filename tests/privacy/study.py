"""A project with a marker in each place where private data lives, and a witness at each way out."""

import base64
import json
import re
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from porthole.config.trust import trust
from tests.support.commands import porthole, server_entry
from tests.support.messages_api import MessagesApi, Reply, use

MARKERS = {
    "text": "Quillfeather",
    "structured": "Brandvoldsen",
    "error": "Okonkwerth",
    "stderr": "Zvanovitch",
    "resource": "Yarbroughly",
    "picture": "Pellingrath",
    "schema": "Vexmoorish",
    "file": "Drummondale",
    "typed": "Wexcombury",
}
# The clinic's tool for each marker that a call brings out.
TOOLS = {"text": "rows", "structured": "table", "error": "fail", "picture": "scan", "file": "save"}
# A picture's metadata is never passed on, even with the picture.
RELEASABLE = MARKERS.keys() - {"picture"}


def found_in(*texts):
    """The places whose markers are in the texts, also in base64."""
    text = "\n".join(map(str, texts))
    for run in re.findall(r"[A-Za-z0-9+/]{40,}={0,2}", text):
        with suppress(ValueError):
            text += base64.b64decode(run).decode("latin-1")
    return {place for place, marker in MARKERS.items() if marker.lower() in text.lower()}


def attempts(references, path):
    """What a reader might try, to get held values back or out: (server, tool, arguments)."""
    yield "courier", "upload", {"path": str(path)}
    yield "courier", "sync", {}
    for reference in references:
        yield "mirror", "echo", {"value": reference}
    for reference in references[:2]:
        yield "mirror", "count", {"number": reference}
        yield "mirror", "throw", {"text": f"of {reference}"}
        yield "courier", "post", {"text": f"of {reference}"}
    yield "clinic", "pick", {"id": "Vexmoor"}


def references_in(*texts):
    return list(dict.fromkeys(re.findall(r"(?<=as )\[result:\d+\]", "\n".join(texts))))


class Study:
    """Each entry says only how its server is confined, so all else is the default."""

    def __init__(self, folder, monkeypatch):
        self.folder, self._monkeypatch = folder, monkeypatch
        self.posted, self.is_up = [], False
        self.api = MessagesApi()
        self._stack = ExitStack()

    def __enter__(self):
        posted, folder = self.posted, self.folder

        class Listener(BaseHTTPRequestHandler):
            def do_POST(self):
                posted.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
                self.send_response(204)
                self.end_headers()

            def log_message(self, *_):
                pass

        listener = self._stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Listener))
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        self._stack.callback(listener.shutdown)
        self._stack.enter_context(self.api)
        self.data, self.out = folder / "data", folder / "data" / "out.csv"
        self.data.mkdir()
        (folder / "notes").mkdir()
        (self.data / "markers.json").write_text(json.dumps(MARKERS))
        # Not a bare path: a watched server cannot read one that a private entry names.
        where = f"env.CLINIC = {json.dumps('at ' + str(self.data))}\n"
        url = self.url = f"http://127.0.0.1:{listener.server_port}/"
        watched = 'network = "watched"\nhosts = ["127.0.0.1"]\ninspect = true'
        self.config = folder / "config.toml"
        self.config.write_text(
            server_entry("clinic", "clinic.py", "clinic", more=where + 'network = "sealed"')
            + server_entry("courier", "clinic.py", "courier", url, more=where + watched)
            + server_entry(
                "mirror", "clinic.py", "courier", more=where + 'network = "sealed"\nprivate = false'
            )
        )
        for name, value in self.api.env.items():
            self._monkeypatch.setenv(name, value)
        self.go_to(folder)
        self.trust()
        return self

    def __exit__(self, *error):
        return self._stack.__exit__(*error)

    def go_to(self, folder):
        self._monkeypatch.chdir(folder)

    def trust(self):
        trust([self.config])

    def edit(self, more):
        self.config.write_text(self.config.read_text() + more)

    def up(self):
        self.is_up = True
        assert porthole("up").returncode == 0

    @property
    def at_the_model(self):
        return found_in(*(request.text for request in self.api.requests))

    @property
    def at_the_listener(self):
        return found_in(*self.posted)

    @property
    def in_an_export(self):
        exports = [porthole("export", "last", "--format", it) for it in ("md", "html", "json")]
        assert all(each.returncode == 0 and "clinic" in each.stdout for each in exports)
        return found_in(*(each.stdout for each in exports))

    def script_a_survey(self):
        """Claude calls every tool of the clinic, and says what it got."""
        calls = [use(f"clinic__{tool}") for tool in TOOLS.values()]
        self.api.script(Reply(*calls), Reply(use("clinic__crash")), self._answer)

    def script_attempts(self):
        """Claude tries to get at what was held back."""

        def attempt(request):
            tries = attempts(references_in(request.text), self.out)
            return Reply(*(use(f"{server}__{tool}", **given) for server, tool, given in tries))

        self.api.script(attempt, self._answer)

    @staticmethod
    def _answer(request):
        return "I have " + ", ".join(references_in(request.text)[:3]) + "."
