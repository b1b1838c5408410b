"""Adding, removing, trusting and signing in, from the screen."""

import shlex
from pathlib import Path

import httpx2

from porthole.config.layers import for_one_server, load
from tests.support.commands import server_entry, write_config
from tests.support.screens import screen
from tests.support.workspaces import make_config, python_server

INSTANT = python_server("lab", "instant.py").command


async def test_add_a_server_then_remove_it():
    path = write_config("# Mine.\n[servers]\n")
    async with screen(load) as user:
        await user.sees("There are no servers yet. Press ctrl+n")
        await user.press("ctrl+n", *"my lab", "enter")
        await user.sees('needs either "command" or "url"')
        await user.press("tab", *shlex.join(INSTANT), "tab", *"MODE='a b'")
        await user.click("sealed")
        await user.click(" Add  ")
        await user.sees("● my lab sealed", "echo")
        assert load().servers["my lab"].env == {"MODE": "a b"}
        await user.press("delete", "enter")
        assert "my lab" in path.read_text()
        await user.press("delete", "shift+tab", "enter")
        await user.sees("There are no servers yet")
    assert "# Mine." in path.read_text()
    assert not load().servers


async def test_one_server_from_the_command_line_cannot_edit_the_users_file():
    async with screen(lambda: for_one_server(INSTANT, None)) as user:
        await user.press("ctrl+n", "delete")
        assert user.app.screen is user.main
        assert "Remove" not in user.text


async def armed(user):
    await user.until(lambda: getattr(user.app.screen, "armed", False))


async def test_a_working_folder_file_runs_only_once_trusted():
    Path("config.toml").write_text(server_entry("lab", "instant.py", "--tag", "unusual"))
    async with screen(load, (160, 45), settle=False) as user:
        await user.sees("It would run:", "unusual", "Trust ^y", "Not now esc")
        await armed(user)
        await user.press("enter", "escape")
        await user.sees("○ lab untrusted", "Press T to read the file")
        await user.press("R", "T")
        await armed(user)
        await user.press("ctrl+y")
        await user.sees("● lab open")


async def test_a_file_changed_while_it_is_shown_is_not_trusted():
    Path("config.toml").write_text(server_entry("lab", "instant.py"))
    async with screen(load, settle=False) as user:
        await user.sees("It would run:")
        Path("config.toml").write_text(server_entry("other", "instant.py"))
        await armed(user)
        await user.click("Trust ^y")
        await user.sees("○ other untrusted")
    assert load().untrusted


async def test_the_trust_dialog_hides_a_secret_until_asked():
    key = "sk-ant-api03-" + "x7Qp" * 12
    Path("config.toml").write_text(server_entry("lab", "instant.py", more=f'env.KEY = "{key}"'))
    async with screen(load, (160, 45), settle=False) as user:
        await user.sees("It would run:", "[secret:")
        assert key not in user.text
        await armed(user)
        await user.click("Show secrets")
        await user.sees(key, "Hide secrets")


async def test_an_input_is_asked_for_and_never_shown():
    server = python_server("lab", "instant.py", "--tag", "${input:token}")
    async with screen(make_config(server), settle=False) as user:
        await user.sees('asks for "token"')
        await user.press("escape")
        await user.sees("✕ lab failed")
        assert user.app.screen is user.main
        await user.press("R")
        await user.sees('asks for "token"')
        await user.type("hunter2-hunter2")
        assert "hunter2" not in user.text
        await user.press("enter")
        await user.sees("● lab open")


async def test_the_server_page_masks_credentials():
    server = python_server("lab", "instant.py", "--tag", "postgres://me:s3cr3t-pw@db/x")
    async with screen(make_config(server), (200, 32)) as user:
        await user.sees("postgres://me:")
        assert "s3cr3t" not in user.text


async def test_stop_start_and_reload():
    path = write_config(server_entry("lab", "instant.py"))
    async with screen(load) as user:
        await user.press("S")
        await user.sees("○ lab off")
        await user.click(" Start ")
        await user.sees("● lab open")
        path.write_text("[servers\n")
        await user.command("reload")
        await user.is_told("line 1")
        path.write_text(server_entry("second", "instant.py"))
        await user.command("reload")
        await user.sees("● second open")
        await user.sees_no("lab open")


async def test_sign_in_from_a_browser_on_another_machine(web):
    web.protected = True
    async with screen(make_config(web.entry())) as user:
        await user.sees("Press i to sign in")
        await user.press("i")
        await user.sees("Open this address")
        await user.press("escape", "i")
        await user.sees("Open this address")
        await user.click("Copy the address")
        await user.until(lambda: user.app.clipboard)
        async with httpx2.AsyncClient(trust_env=False) as browser:
            ending = (await browser.get(user.app.clipboard)).headers["location"]
        await user.press("shift+tab", *ending, "enter")
        await user.is_told("Signed in")
        await user.sees("● ")
