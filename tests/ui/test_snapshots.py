"""The screen's text at its smallest size. After a wanted change: pytest --snapshot-update"""

from tests.support.screens import screen
from tests.support.workspaces import make_config, python_server


async def test_a_form_at_80x24(snapshot):
    config = make_config(
        python_server("vault", "instant.py", network="sealed"), python_server("web", "instant.py")
    )
    async with screen(config, (80, 24)) as user:
        await user.press("down", "down", "down", "enter", "2")
        await user.sees("■ stays", "^j Call", "^f")
        await user.laid_out()
        assert user.text == snapshot


async def test_no_servers_at_80x24(snapshot):
    async with screen(make_config(), (80, 24)) as user:
        await user.sees("Add a server", "f1 Help")
        await user.laid_out()
        assert user.text == snapshot
