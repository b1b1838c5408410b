"""An unexpected error becomes a short message, and the screen goes on."""

import pytest
from textual.events import MouseDown

from porthole.config.files import state_folder
from porthole.events import StillWorking
from tests.support.screens import screen


def fail(*_):
    raise KeyError("private value")


async def failing():
    fail()


def break_drawing(main):
    main.server_bar.render = fail
    main.server_bar.refresh()


@pytest.mark.parametrize(
    "provoke",
    [
        lambda main: main.catalog.rows.call_later(fail),
        lambda main: main.app.call_later(fail),
        lambda main: main.run_worker(failing()),
        lambda main: main.set_timer(0.01, fail),
        break_drawing,
    ],
    ids=["handler", "app", "worker", "timer", "drawing"],
)
async def test_the_screen_survives(lab, provoke):
    async with screen(lab, faults=True) as user:
        provoke(user.main)
        await user.is_told("Something went wrong in Porthole (KeyError)")
        await user.press("down")
        await user.sees("lab › echo")
        assert "private value" not in user.toasts
    assert "in fail" in (state_folder() / "errors.log").read_text()


async def test_the_same_message_is_shown_once(lab):
    async with screen(lab, notifications=True) as user:
        for _ in range(3):
            user.app.notify("Said again")
            await user.pilot.pause()
        await user.sees("Said again")
        await user.until(lambda: user.text.count("Said again") == 1)


async def test_a_report_of_long_work_replaces_the_one_before(lab):
    async with screen(lab, notifications=True) as user:
        for text in ("Reading: 10%.", "Reading: 60%."):
            user.main.workspace.events.emit(StillWorking(text))
            await user.is_told(text)
        assert "10%" not in user.toasts


async def test_a_click_on_a_form_that_has_just_gone_is_no_fault(lab):
    async with screen(lab) as user:
        await user.open("echo")
        await user.type("words")
        await user.laid_out()
        form = await user.main.detail.form()
        x, y = form.sheet.cell.region.offset
        with user.app.batch_update():
            await form.remove()
            await user.app.on_event(MouseDown(None, x, y, 0, 0, 1, False, False, False))
            assert not user.main.selections
