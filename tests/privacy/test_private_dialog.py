"""The screen declares private data as the command does, and shows the same statement."""

from pathlib import Path

from porthole.config.layers import load
from tests.privacy.ward import desk, write_data
from tests.support.commands import write_config
from tests.support.screens import screen


async def test_a_folder_is_made_private_and_a_wrong_one_is_named():
    data = write_data(Path.cwd())
    write_config(desk("files"))
    async with screen(load, (100, 36)) as user:
        await user.press("ctrl+p", *"private data", "enter")
        await user.sees("Server: files", "go to the model unasked")
        await user.press(*"dat", "enter")
        await user.sees("does not exist")
        await user.press("a", "tab", "tab", "right", "space", "shift+tab", "enter")
        await user.until(lambda: "tables" in user.workspace.config.servers)
        await user.is_told("Its id columns are: mrn")
    [entry] = load().private
    assert (entry.path, entry.to_model, entry.ids[0]) == (str(data), "never", "mrn")
