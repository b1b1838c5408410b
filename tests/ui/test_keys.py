"""Help, the palette, jumping, rebinding, themes and the layout."""

from fnmatch import fnmatch

from porthole.ui.dialog import ConfirmScreen
from porthole.ui.dock import PANELS
from porthole.ui.keys import by_action, declared_bindings
from tests.support.screens import screen


async def test_help_explains_the_focused_pane_and_its_keys(lab):
    async with screen(lab, (120, 60)) as user:
        await user.press("f1")
        await user.sees("The catalog lists", "Restart the chosen server", "ctrl+j f5", "call.send")
        await user.press("end")
        await user.sees("■ stays")
        await user.press("f1")
        await user.open("echo")
        await user.press("f1")
        await user.sees("A * marks a required field")


async def test_the_palette_finds_tools_and_the_actions_of_unopened_panels(lab):
    async with screen(lab) as user:
        await user.command("open wait")
        await user.sees("lab › wait")
        await user.press("ctrl+p", *"ledger filter")
        await user.sees("Ledger: Filter")
        await user.press("ctrl+u", *"ledger csv")
        await user.sees("Ledger: Save CSV")
        await user.press("enter")
        await user.is_told('"Save CSV" does not apply')
        await user.press("ctrl+p", *"agent model")
        await user.sees("Agent: Model")
        await user.press("enter")
        await user.sees("claude-haiku")
        assert user.main.dock.tab == "Agent"
        assert user.app.screen is not user.main


async def test_jump_reaches_every_tab_and_section(lab):
    async with screen(lab, (80, 24)) as user:
        for key, name in zip("123456", PANELS, strict=True):
            await user.press("ctrl+o")
            await user.sees(f"{key}{name}")
            await user.press(key)
            await user.until(lambda name=name: user.main.dock.tab == name)
            await user.until(lambda name=name: user.main.dock.panels[name].has_focus_within)
        await user.press("ctrl+o", "p")
        await user.sees("   greet")
        assert user.main.active is user.main.catalog


async def test_maximise_and_the_agent_tabs_room(lab):
    async with screen(lab, (80, 24)) as user:
        dock = user.main.dock
        await user.press("f7")
        await user.until(lambda: dock.outer_size == (51, 11))
        await user.press("f6")
        await user.until(lambda: dock.outer_size == (80, 22))
        await user.press("escape", "f2")
        await user.until(lambda: dock.outer_size == (51, 22))
        await user.click("echo")
        await user.sees("lab › echo")


async def test_keys_can_be_rebound_and_hints_follow(lab):
    lab.keys = {"call.send": "f12", "no.such": "x"}
    async with screen(lab) as user:
        await user.sees("call it with f12")
        await user.is_told("names no action: no.such")
        await user.open("fail")
        await user.sees("f12 Call")
        await user.press("ctrl+j")
        assert user.main.shown_call is None
        await user.press("f12")
        await user.sees("It went wrong.")


async def test_the_theme_is_kept_for_next_time(lab):
    async with screen(lab, settle=False) as user:
        await user.command("porthole-light")
        await user.until(lambda: not user.app.current_theme.dark)
    async with screen(lab, settle=False) as user:
        assert user.main.styles.background.brightness > 0.9


def test_no_action_relies_on_the_key_that_tmux_takes():
    first_keys = [same[0].key for same in by_action(declared_bindings()).values()]
    assert "f10" in first_keys and "ctrl+b" not in first_keys


# For each key that several actions share: its one meaning, and those actions. The keys that move a
# cursor, go back or open the thing under the cursor are the same everywhere by their nature.
MOVEMENT = {*"hjklgG", "up", "down", "left", "right", "pageup", "pagedown", "home", "end"}
MOVEMENT |= {"enter", "space", "escape"}
MEANINGS = {
    "send": ("ctrl+j f5", "call.send approval.review question.accept agent.go-on agent.send"),
    "yes": ("ctrl+y", "approval.once question.accept trust.accept"),
    "no": ("d alt+d", "approval.deny question.decline"),
    "stop": ("S", "server.stop approval.stop"),
    "start afresh": ("R", "server.start server.restart"),
    "new": ("ctrl+n", "server.add agent.new"),
    "to Claude": ("ctrl+t", "call.to-claude agent.bring"),
    "to Result": ("ctrl+g", "tab.result card.result ledger.call"),
    "the whole text": ("f3", "entry.define approval.whole *.request trust.reveal table.notes"),
    "as JSON": ("f4", "form.raw-view approval.json question.json request.raw wire.json"),
    "several lines": ("f12", "field.expand agent.new-line"),
    "copy": ("y alt+y", "*.copy"),
    "save": ("s alt+s ctrl+s", "*.save *.export history.name text.keep"),
    "find": ("slash", "*.find catalog.search panel.filter"),
    "next match": ("n", "view.next-match approval.next-flag"),
    "edit": ("e", "*.edit card.form"),
    "go ahead": ("r alt+r", "history.run result.read-link call.repeat card.release"),
    # The second is in a dialog, where no tab can be reached.
    "logs, or columns": ("ctrl+l", "tab.logs approval.columns"),
    "write a test": ("w alt+w", "*.test"),
    "remove": ("x delete", "*.remove history.forget"),
    "read at full size": ("p", "view.page transcript.read"),
    "open outside": ("O alt+o", "*.open"),
    "media": ("5", "result.as-image result.as-file"),
    "next list": ("t", "history.turn image.next table.next journal.next-server"),
    "next": ("right_square_bracket", "result.next-view request.later"),
    "previous": ("left_square_bracket", "result.last-view request.earlier"),
    "more": ("plus equals_sign", "image.zoom-in tree.open-all logs.lower-level"),
    "less": ("minus", "image.zoom-out tree.close-all logs.level"),
}


def test_one_key_has_one_meaning_everywhere():
    meant = {key: actions.split() for keys, actions in MEANINGS.values() for key in keys.split()}
    bound = {}
    for binding in declared_bindings():
        if binding.id and binding.key not in MOVEMENT:
            bound.setdefault(binding.key, set()).add(binding.id)
    strays = [
        (key, action)
        for key, actions in bound.items()
        for action in actions
        if len(actions) > 1 and not any(fnmatch(action, each) for each in meant.get(key, []))
    ]
    assert not strays


async def test_a_newcomer_is_told_what_to_try_and_a_click_does_it(lab):
    async with screen(lab, (80, 24)) as user:
        await user.sees("Find a tool", "Ask Claude", "what has left", "Add a server")
        await user.click("Find a tool")
        await user.sees("Name or description")


async def test_a_dialog_closes_only_itself_and_only_once(lab):
    async with screen(lab) as user:
        answers = []
        below, above = ConfirmScreen("Below", "", "Yes"), ConfirmScreen("Above", "", "Yes")
        await user.app.push_screen(below, answers.append)
        await user.app.push_screen(above, answers.append)
        # As when a dialog's slow work ends after a question has opened over it.
        await below.accept()
        assert (user.app.screen, answers) == (above, [])
        await user.press("escape")
        await user.until(lambda: answers == [None, True])
        await user.press("ctrl+o")
        jump = user.app.screen
        jump.on_click()
        jump.on_click()
        assert user.app.screen is user.main
