"""The shared list of rows."""

from textual.app import App
from textual.content import Content

from porthole.ui.rows import RowList, spread


class Listing(App):
    def __init__(self):
        super().__init__()
        self.drawn = set()
        self.chosen = []
        self.rows = RowList(self.draw, key=int)

    def draw(self, row, width):
        self.drawn.add(row)
        return Content(f"row {row}")

    def compose(self):
        yield self.rows

    def on_row_list_chosen(self, message):
        self.chosen.append(message.row)


async def test_only_rows_in_view_are_drawn():
    app = Listing()
    async with app.run_test(size=(40, 10)) as pilot:
        app.rows.set_rows(range(100_000))
        await pilot.pause()
        await pilot.press("G", "k", "enter")
        assert app.chosen == [99_998]
        assert app.drawn <= {*range(10), *range(99_990, 100_000)}
        assert 99_999 in app.drawn


async def test_cursor_stays_on_its_row_when_rows_come_above_it():
    app = Listing()
    async with app.run_test(size=(40, 10)) as pilot:
        app.rows.set_rows(range(50, 100), cursor=20)
        await pilot.pause()
        height = app.rows.cursor - app.rows.scroll_y
        app.rows.set_rows(range(100))
        assert app.rows.current == 70
        assert app.rows.cursor - app.rows.scroll_y == height


async def test_new_rows_are_counted_until_the_user_goes_to_the_end():
    app = Listing()
    async with app.run_test(size=(40, 10)) as pilot:
        app.rows.set_rows(range(50, 200), cursor=149)
        await pilot.pause()
        assert app.rows.is_at_end
        await pilot.press("k")
        app.rows.set_rows(range(60, 210))
        app.rows.waiting += 10
        assert (app.rows.current, app.rows.is_at_end) == (198, False)
        assert "↓ 10 new" in app.rows.render_line(9).text
        await pilot.press("end")
        assert (app.rows.current, app.rows.waiting, app.rows.is_at_end) == (209, 0, True)


async def test_a_click_moves_the_cursor_and_a_double_click_chooses():
    app = Listing()
    async with app.run_test(size=(40, 10)) as pilot:
        app.rows.set_rows(range(5))
        await pilot.click(offset=(2, 3))
        await pilot.click(offset=(2, 8))
        assert (app.rows.current, app.chosen) == (3, [])
        await pilot.double_click(offset=(2, 1))
        await pilot.pause()
        assert app.chosen == [1]


def test_spread_cuts_the_left_part():
    assert spread(Content("a long name"), Content("off"), 10).plain == "a lon… off"
    assert spread(Content("ab"), Content(), 4).plain == "ab  "
