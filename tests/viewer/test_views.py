"""Each view of a result, by keyboard and mouse."""

import base64
import json
import struct
import zlib
from pathlib import Path

import pytest
from PIL import Image

from porthole.errors import PortholeError
from porthole.models.calls import CallState, Problem
from porthole.models.servers import Contact, Outcome
from porthole.ui.viewer.picture import decode
from tests.servers.samples import records, sample
from tests.viewer.harness import (
    HOSTILE,
    SPELLED,
    data,
    done,
    has_controls,
    medium,
    picture,
    showing,
    text,
)

GENES = [
    {"gene": "TP53", "p": 3.2e-8, "id": 9223372036854775001},
    {"gene": "AGR3", "p": 0.049, "id": 2},
    {"gene": "=ESR1", "p": -1.5, "id": 3},
]


@pytest.mark.parametrize("shape", ["lines", "line", "wide"])
async def test_all_of_a_large_text_can_be_scrolled_and_searched(shape):
    async with showing(text(sample(shape, 10_000_000))) as user:
        await user.sees("FIRST", "10.0 MB")
        await user.press("end")
        await user.sees("LAST")
        await user.press("home", "pagedown")
        assert "FIRST" not in user.text and "LAST" not in user.text
        await user.press("/", *"last", "enter")
        await user.sees("LAST", "1 of 1")
        await user.pilot.resize_terminal(40, 9)
        await user.sees("LAST")


async def test_search_steps_both_ways_wraps_round_and_ends():
    async with showing(
        text("".join(f"row {n}\n" + "Hit\n" * (n % 50 == 0) for n in range(120)))
    ) as user:
        await user.press("/", *"hit", "enter")
        await user.sees("1 of 3")
        await user.press("n")
        await user.sees("2 of 3", "row 50")
        await user.press("N")
        await user.sees("1 of 3")
        await user.press("N")
        await user.sees("3 of 3", "row 100")
        await user.press("/", *"absent")
        await user.sees("no match")
        await user.press("escape")
        await user.sees_no("no match")
        assert user.app.focused is user.app.panel.text_view


async def test_a_word_is_picked_by_key_or_mouse_and_a_stretch_by_dragging():
    async with showing(text("遺伝子 (ENSG01.5), at -0.05 in TCGA-A1.")) as user:
        await user.press("right", "right", "enter", "right", "right", "enter")
        await user.pilot.click(offset=(34, 2), times=2)
        await user.pilot.mouse_down(offset=(2, 2))
        await user.pilot.hover(offset=(9, 2))
        await user.pilot.mouse_up(offset=(9, 2))
        await user.press("enter")
        assert user.app.picked == ["ENSG01.5", "-0.05", "TCGA-A1", "伝子 (EN"]


async def test_the_scroll_bar_reaches_the_end():
    async with showing(text(sample("lines", 100_000))) as user:
        await user.pilot.click(offset=(59, 11))
        await user.sees("LAST")


async def test_hostile_text_stays_text_in_every_view():
    call = done(
        data([{HOSTILE: HOSTILE, "n": 1}, {HOSTILE: "b", "n": 2}]),
        name=HOSTILE,
        arguments={HOSTILE: HOSTILE},
        warnings=[HOSTILE],
        contacts=[Contact(HOSTILE, 443, Outcome.REFUSED, HOSTILE, HOSTILE, [], HOSTILE, HOSTILE)],
    )
    call.result["content"].append(medium(b"", f"image/{HOSTILE}"))
    async with showing(call, (200, 40)) as user:
        for key, times in {"3": 5, "2": 5, "4": 5, "7": 5, "5": 3, "1": 3, "6": 3}.items():
            await user.press(key)
            await user.until(
                lambda times=times: user.text.count(SPELLED) >= times, f"text in view {key}"
            )
            assert not has_controls(user.text)


async def test_a_table_keeps_every_digit_sorts_and_saves_as_shown():
    async with showing(data(GENES)) as user:
        await user.sees("3.2e-08", "0.049", "9223372036854775001")
        await user.press("right", "o")
        await user.sees("p↑")
        await user.press("left", "enter", "a")
        assert user.app.picked == ["=ESR1", ["=ESR1", "TP53", "AGR3"]]
        await user.click("p↑")
        await user.sees("p↓")
        await user.press("s")
        await user.press("enter")
        await user.is_told("Saved")
    assert Path("tool.csv").read_text().splitlines()[1:] == [
        '"AGR3",0.049,2',
        '"TP53",3.2e-08,9223372036854775001',
        '"\'=ESR1",-1.5,3',
    ]


async def test_a_click_chooses_a_cell():
    async with showing(data(GENES)) as user:
        await user.click("0.049", times=2)
        await user.until(lambda: user.app.picked == [0.049])


async def test_a_long_and_wide_table_is_searched_to_its_last_cell():
    rows = records(100_000)
    rows[-1] |= {f"extra{n}": 10**25 + n for n in range(5)}
    async with showing(data(rows)) as user:
        await user.press("3")
        await user.sees("100,000 rows")
        await user.press("/", *"0000004", "enter")
        await user.sees("1 of")
        await user.press("N")
        await user.sees("100,000/100,000", str(10**25 + 4))


async def test_the_tree_folds_finds_and_picks():
    deep = json.loads('{"down": ' * 180 + '"bottom"' + "}" * 180)
    async with showing(data({"genes": ["TP53", "AGR3"], "deep": deep})) as user:
        await user.press("2", "left")
        await user.sees('▸ genes: ["TP53", "AGR3"]')
        await user.press("enter")
        await user.pilot.click(offset=(0, 2))
        await user.sees("▾ genes")
        await user.press("/", *"bottom", "enter")
        await user.sees('down: "bottom"')
        await user.press("enter", "-")
        await user.sees("▸ deep")
        assert user.app.picked == [["TP53", "AGR3"], "bottom"]


async def test_a_value_that_is_cut_can_be_read_whole():
    async with showing(data([{"title": "word " * 30 + "END", "n": 1}] * 2)) as user:
        assert "END" not in user.text
        await user.press("space")
        await user.sees("END")


async def test_a_large_text_that_only_starts_like_json_says_so():
    async with showing(text('{"a": ' + "x" * 3_000_000)) as user:
        await user.press("2")
        await user.sees("It is not JSON")


async def test_the_chosen_view_is_kept_for_that_tool_alone():
    async with showing(data(GENES)) as user:
        await user.click("Chart")
        await user.sees("█")
        for name, view in (("tool", "Chart"), ("other", "Table")):
            user.app.panel.show(done(data(GENES), name=name))
            assert user.app.panel.view_name == view


def colours(user, y):
    (strip,) = user.app.screen._compositor.render_full_update().strips[y]
    return [part.style.bgcolor.triplet for part in strip for _ in part.text]


async def test_an_image_is_drawn_redrawn_zoomed_and_saved_as_it_came():
    image = Image.new("RGB", (200, 100), "red")
    image.paste("blue", (100, 0, 200, 100))
    result = {"content": [picture(image), medium(b"RIFF", "audio/wav")]}
    async with showing(result) as user:
        await user.until(lambda: colours(user, 5).count((255, 0, 0)) == 20)
        await user.pilot.resize_terminal(40, 7)
        await user.until(lambda: colours(user, 5).count((0, 0, 255)) == 10)
        await user.press(*"+++++", *["right"] * 12)
        await user.until(lambda: set(colours(user, 5)) == {(0, 0, 255)})
        await user.pilot.resize_terminal(80, 24)
        await user.press("s")
        await user.press("enter")
        await user.is_told("Saved")
        await user.press("t")
        await user.sees("audio/wav, 4 B. Press s to save it.")
    assert Image.open("tool.png").tobytes() == image.tobytes()


def claiming(side):
    """A tiny PNG whose header promises a vast image."""
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)), (b"IDAT", b"")]
    framed = (
        struct.pack(">I", len(d)) + k + d + struct.pack(">I", zlib.crc32(k + d)) for k, d in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (claiming(6000), "million pixels"),
        (claiming(11_000), "million pixels"),
        (claiming(100_000), "million pixels"),
        (claiming(10), "damaged"),
        (b"<svg/>", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
    ],
    ids=range(6),
)
@pytest.mark.filterwarnings("error")
def test_an_image_that_cannot_be_drawn_is_refused_with_its_reason(content, why):
    with pytest.raises(PortholeError, match=why):
        decode(content)


def test_a_wrong_checksum_in_an_optional_chunk_does_not_hide_the_image():
    whole = base64.b64decode(picture(Image.new("RGB", (2, 2), "red"))["data"])
    flawed = whole[:33] + b"\0\0\0\1iCCPx1234" + whole[33:]
    assert decode(flawed)[0].getpixel((0, 0)) == (255, 0, 0)


@pytest.mark.parametrize(
    ("mode", "value", "grey"), [("RGBA", (0, 0, 0, 0), 255), ("I;16", 32896, 128), ("1", 0, 0)]
)
def test_transparent_and_deep_images_keep_their_look(mode, value, grey, tmp_path):
    Image.new(mode, (3000, 3), value).save(tmp_path / "a.png")
    image, size, _ = decode((tmp_path / "a.png").read_bytes())
    assert (size, image.getpixel((0, 0))) == ((3000, 3), (grey,) * 3)


@pytest.mark.parametrize(
    ("state", "fields", "words"),
    [
        (CallState.WAITING, {}, "Waiting for approval"),
        (CallState.DENIED, {"error": "Rule barcode denies it."}, "Rule barcode"),
        (CallState.INVALID, {"problems": [Problem("n", "is required")]}, "n: is required"),
        (CallState.INTERRUPTED, {}, "it may have run"),
        (CallState.CANCELLED, {}, "before it was sent"),
        (CallState.UNREACHABLE, {"error": HOSTILE}, SPELLED),
    ],
)
async def test_a_call_without_a_result_says_why(state, fields, words):
    async with showing(done(None, state=state, **fields)) as user:
        await user.sees(state, words)


async def test_a_result_is_neither_done_nor_picked_from_until_it_is_stored():
    call = done(None, state=CallState.RUNNING)
    async with showing(call) as user:
        call.state, call.result = CallState.DONE, text("AGR3")
        await user.sees("storing", "AGR3")
        await user.press("right", "enter")
        assert not user.app.picked
        user.app.panel.show(call)
        await user.sees("✓ done")
        await user.press("enter")
        assert user.app.picked == ["AGR3"]


async def test_a_tick_that_was_already_queued_does_not_restart_the_spinner():
    call = done(None, state=CallState.RUNNING)
    async with showing(call) as user:
        call.state, call.result = CallState.DONE, text("AGR3")
        user.app.panel.call_later(user.app.panel._tick)
        user.app.panel.show(call)
        await user.pilot.pause()
        await user.sees("✓ done")


async def test_notices_leave_room_for_the_result_and_a_refusal_comes_first():
    hosts = [Contact(f"host{n}.org", 443, Outcome.FORWARDED) for n in range(9)]
    hosts.append(Contact("mygene.info", 443, Outcome.REFUSED))
    async with showing(done(text("not found"), contacts=hosts, warnings=["odd"]), (48, 9)) as user:
        await user.sees("refused mygene.info", "not found")
        await user.click("+8 in Call")
        await user.press("/", *"odd")
        await user.sees("! odd")
