"""The header and the catalog."""

from dataclasses import replace

from porthole.config.settings import ServerConfig
from porthole.models.ledger import LedgerEntry
from porthole.ui.server_bar import Departures
from tests.support.screens import screen
from tests.support.workspaces import make_config, python_server


async def test_each_server_shows_its_own_standing():
    config = make_config(
        python_server("vault", "instant.py", network="sealed"),
        python_server("slow", "instant.py", "--sleep", "600", network="sealed"),
        python_server("spare", "instant.py", network="sealed", enabled=False),
        ServerConfig("ghost", ["no-such-program"]),
    )
    async with screen(config, (120, 32), settle=False) as user:
        await user.sees("● vault sealed", "◌ slow starting", "○ spare off", "✕ ghost failed")
        await user.click("ghost failed")
        await user.sees("no-such-program", "Press R to try again")
        await user.click("spare off")
        await user.sees("sealed once it runs")
        await user.press("R")
        await user.sees("● spare sealed")


async def test_the_header_shows_the_enforced_reach_not_the_configured_one(tmp_path):
    # A container's work is done by its daemon, which nothing here can confine.
    (tmp_path / "docker").write_text('#!/bin/sh\nshift\nexec "$@"\n')
    (tmp_path / "docker").chmod(0o755)
    server = python_server("boxed", "instant.py", network="sealed", fallback="open")
    server.command[:0] = [str(tmp_path / "docker"), "run"]
    async with screen(make_config(server)) as user:
        await user.sees("● boxed open", "nothing limits its network")
        await user.open("echo")
        await user.type("hi")
        await user.sees("may-leave")
        assert "sealed" not in user.text


async def test_fifty_servers_are_summed_up_in_the_header():
    servers = [ServerConfig(f"server-{n}", ["true"], enabled=False) for n in range(49)]
    config = make_config(python_server("lab", "instant.py"), *servers)
    async with screen(config, (80, 24)) as user:
        assert "○ 49 off  ● 1 open" in user.lines[0]
        assert "left" not in user.lines[0]


async def test_a_stored_catalog_is_marked_until_the_live_one_comes(lab):
    async with screen(lab) as user:
        await user.sees("lab (5)")
    lab.servers["lab"].enabled = False
    async with screen(lab) as user:
        await user.sees("5 stored", "echo")
        await user.press("R")
        await user.sees("lab (5)")


async def test_search_ranks_names_over_descriptions_among_thousands():
    config = make_config(
        python_server("many", "instant.py", "--tools", "5000"), python_server("lab", "lively.py")
    )
    async with screen(config) as user:
        await user.press("/", *"number 4321")
        await user.sees("many (1)", "many › tool_4321")
        await user.press("ctrl+u", *"lookup")
        await user.sees("lab › lookup")
        await user.press("ctrl+u", *"zzz")
        await user.sees("No tools match")
        await user.press("escape")
        await user.sees("many (5,000)")
        assert len(user.main.catalog.query("*")) == 1


async def test_sections_and_folding_by_key_and_mouse(lab):
    async with screen(lab) as user:
        await user.press("right")
        await user.sees("first note://first", "note note://{name}")
        await user.click("Prompts")
        await user.sees("   greet")
        await user.press("left", "left", "down", "space")
        await user.sees("▸ lab (5)")
        await user.sees_no("echo")


async def test_names_and_text_from_a_server_stay_text(lively):
    spelled = r"[/done] [b \x0d\x1b[2J\u{202e}"
    async with screen(lively, (160, 45)) as user:
        await user.sees("● my lab open", "[/odd]", f"Mind {spelled}")
        await user.open("3d.view")
        await user.sees("my lab › 3d.view", f"Shows {spelled}")
        await user.press("f3")
        await user.sees("The fine print.", '"inputSchema"')
        await user.press("escape", "escape")
        await user.command("[/odd]")
        await user.sees("my lab › [/odd]")
        await user.press("escape")
        await user.open("crash")
        await user.press("ctrl+j")
        await user.sees("out of [/done] [b")
        assert not {"\x1b", "\r", "\u202e"} & set(user.text + user.toasts)


async def test_a_bad_tool_is_flagged_and_a_new_one_appears(lively):
    async with screen(lively, (120, 45)) as user:
        await user.sees("! broken", "2025-11-25 over stdio", "lively 7", "resources (subscribe)")
        await user.sees("It has no description")
        await user.click("   grow")
        await user.press("ctrl+j")
        await user.sees("   sprout", "added: tool sprout", "removed: tool grow")
        assert user.main.detail.entry.kind == "server"


def test_a_call_counts_once_however_many_requests_it_causes():
    departures = Departures()
    for kind, outcome, call in [
        ("tool", "may-leave", "a"),
        ("request", "left", "a"),
        ("request", "left", "a"),
        ("tool", "may-leave", "b"),
        ("tool", "stopped", "c"),
        ("model", "left", None),
    ]:
        departures.count(LedgerEntry(kind, "", "", "", outcome, "", call=call))
    assert [each.plain for each in departures.wordings()] == [
        "1 call, 1 model request left the machine · 1 call may have left · 1 call stopped",
        "2 left · 1 may have left · 1 stopped",
    ]


def test_what_stayed_here_or_was_never_sent_does_not_count_as_having_left():
    departures = Departures()
    departures.count(LedgerEntry("model", "", "", "", "local", ""))
    departures.count(entry := LedgerEntry("tool", "", "", "", "left", "", call="a"))
    assert departures.wordings()[0].plain == "1 call left the machine"
    departures.count(replace(entry, outcome="unsent"))
    assert departures.wordings()[0].plain == ""


async def test_a_search_points_to_matches_in_another_list(lab):
    async with screen(lab, (160, 45)) as user:
        await user.press("left", "/", *"echo")
        await user.sees("No prompts match.", "enter for those in Tools")
        await user.press("enter")
        await user.sees("lab › echo")


async def test_the_catalog_is_only_as_wide_as_its_rows_need():
    for name, width in (("lab", 29), ("a-server-of-some-name", 43)):
        async with screen(make_config(python_server(name, "instant.py")), (200, 30)) as user:
            await user.sees(f"{name} (5)")
            assert user.main.catalog.outer_size.width == width
