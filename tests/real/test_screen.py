"""The reference server that has every feature, through the screen."""

from contextlib import asynccontextmanager
from importlib import import_module

from porthole.config.settings import ServerConfig
from tests.support.messages_api import MessagesApi
from tests.support.screens import screen
from tests.support.workspaces import make_config


@asynccontextmanager
async def everything(offline, **fields):
    server = ServerConfig("all", offline.command("mcp-server-everything", "stdio"), sampling=True)
    async with screen(make_config(server, **fields), size=(120, 44)) as user:
        yield user


async def choose(user, name):
    await user.press("escape")
    await user.open(name)
    await user.until(lambda: name in user.lines[1], f"form of {name}")


async def asked(user, title):
    await user.sees(title)
    await user.until(lambda: user.app.screen.armed, "dialog that takes an answer")


async def test_images_links_and_progress(offline):
    async with everything(offline) as user:
        await choose(user, "get-tiny-image")
        await user.press("ctrl+j")
        await user.until(lambda: sum(map(user.text.count, "▘▝▖▗▞▚▛▜▙▟")) > 5, "drawn image")
        await choose(user, "get-resource-links")
        await user.press("2", "ctrl+j")
        await user.sees("Text Resource 2", "demo://resource/dynamic/tex")
        await choose(user, "trigger-long-running-operation")
        await user.press(*"100", "tab", *"500", "ctrl+j")
        await user.sees("/500")
        await user.press("escape")
        await user.sees("interrupted")


async def test_a_question_is_checked_before_it_is_answered(offline):
    async with everything(offline) as user:
        await choose(user, "trigger-elicitation-request")
        await user.press("ctrl+j")
        await asked(user, "all asks")
        await user.sees("an email address")
        await user.press("ctrl+y")
        await user.sees("✗ is required")
        await user.press(*"Ada", "down", "down", "down", *"ada", "ctrl+y")
        await user.sees("✗ must be an email address")
        await user.press(*"@example.org", "ctrl+y")
        await user.sees("Name: Ada", "Email: ada@example.org")


async def test_sampling_is_approved_and_counted_once(offline):
    # Loaded on demand, the SDK would compete with the polling below, and be late on a busy machine.
    import_module("anthropic")
    with MessagesApi("A round window.") as api:
        async with everything(offline, **api.settings) as user:
            await choose(user, "trigger-sampling-request")
            await user.press(*"Porthole?", "ctrl+j")
            await asked(user, "send this to")
            assert not api.requests
            await user.press("ctrl+y")
            await user.sees("A round window.", "  1 call, 1 model request may have left")
    assert "Porthole?" in api.requests[0].text


async def test_templates_and_completions(offline):
    async with everything(offline) as user:
        await user.press("right")
        await user.open("dynamic/text")
        await user.sees("resourceId *")
        await user.press("7", "ctrl+j")
        await user.sees("Resource 7: This is a plaintext resource")
        await user.press("escape", "escape", "right")
        await choose(user, "completable-prompt")
        await user.press(*"Engineering", "tab")
        await user.sees("Alice · Bob · Charlie")
