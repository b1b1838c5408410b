"""The Result panel alone in an app, and results to put in it."""

import base64
import io
import json
from contextlib import asynccontextmanager

from PIL import Image
from textual.app import App

from porthole.models.calls import Call, CallState
from porthole.ui import themes
from porthole.ui.key_order import OrderedKeysApp
from porthole.ui.viewer.result_panel import ResultPanel
from porthole.workspace.workspace import Workspace
from tests.support.screens import User
from tests.support.workspaces import make_config, python_server

# Markup, a clear-screen code, a carriage return, a C1 control and a bidi override.
HOSTILE = "[/done] [b \x1b[2J\r\x9b\u202e"
SPELLED = "[/done] [b \\x1b[2J\\x0d\\x9b\\u{202e}"


def text(value, **more):
    return {"content": [{"type": "text", "text": value}], **more}


def data(value):
    return text(json.dumps(value))


def picture(image, format="PNG"):
    file = io.BytesIO()
    image.save(file, format)
    return medium(file.getvalue(), Image.MIME[format])


def medium(content, mime):
    kind = mime.partition("/")[0]
    return {"type": kind, "mimeType": mime, "data": base64.b64encode(content).decode()}


def done(result, **fields):
    fields = {"state": CallState.DONE, "seconds": 0.012, "started": 0} | fields
    return Call("lab", fields.pop("name", "tool"), result=result, **fields)


def samples(name="lab", **settings):
    return make_config(python_server(name, "samples.py", **settings))


async def call(user, name, server="lab", **arguments):
    """By hand, on the whole screen."""
    made = Call(server, name, arguments)
    await user.main.send(made)
    return made


class ResultApp(OrderedKeysApp):
    main = workspace = None
    faults = ()

    def __init__(self, call=None, theme=themes.DARK):
        super().__init__()
        self.panel, self.picked, self._call = ResultPanel(Workspace(make_config())), [], call
        self.register_theme(theme)
        self.set_reactive(App.theme, theme.name)
        self.stylesheet.set_variables(self.get_css_variables())

    def compose(self):
        yield self.panel

    def on_mount(self):
        self.panel.text_view.focus()
        if self._call:
            self.call_after_refresh(self.panel.show, self._call)

    def on_value_picked(self, message):
        self.picked.append(message.value)


@asynccontextmanager
async def showing(result, size=(60, 12)):
    app = ResultApp(result if isinstance(result, Call) else done(result))
    async with app.run_test(size=size) as pilot:
        user = User(pilot)
        await user.sees("lab ›")
        await pilot.pause()
        yield user


def has_controls(screen_text):
    return any(character in screen_text for character in "\x1b\r\x9b\u202e")
