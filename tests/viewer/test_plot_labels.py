"""A plot whose PNG lists its words."""

import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from porthole.ui.viewer.picture import ALIGNMENTS, decode, lettered
from tests.viewer.harness import HOSTILE, has_controls, medium, showing


def label(text, left, y, align="left", width=60):
    return {"text": text, "box": [left, y - 8, left + width, y + 8], "y": y, "align": align}


def png(labels, size=(600, 600)):
    info, file = PngImagePlugin.PngInfo(), io.BytesIO()
    info.add_itxt("Labels", labels if isinstance(labels, str) else json.dumps(labels))
    Image.new("RGB", size, "white").save(file, "PNG", pnginfo=info)
    return file.getvalue()


def drawn(labels, width=40, height=8):
    picture = decode(png(labels))
    found = picture.labels
    return lettered(picture.image, found, width, height) if found else []


async def test_every_line_of_words_can_be_scrolled_to_and_zoom_shows_the_pixels():
    labels = [label(f"gene{n:02}", 10, 15 + 30 * n) for n in range(20)]
    async with showing({"content": [medium(png(labels), "image/png")]}) as user:
        await user.sees("gene00", "gene09", "↓ more")
        assert "gene19" not in user.text
        await user.press(*["down"] * 4)
        await user.sees("gene19")
        await user.press("+")
        await user.sees_no("gene")


def test_a_label_is_cut_before_it_would_cover_another():
    [line] = [
        s.text for s in drawn([label("a" * 50, 0, 300), label("42", 400, 300)]) if "a" in s.text
    ]
    assert line.startswith("aaaa") and "a…" in line and line.index("42") == 27


def test_a_long_caption_is_wrapped_and_stays_text():
    text = "".join(strip.text for strip in drawn([label(f"{'word ' * 12}{HOSTILE} end", 0, 590)]))
    assert text.count("word") == 12 and "end" in text and not has_controls(text)


@pytest.mark.parametrize(
    "labels",
    [
        "{",
        "[" * 100_000,
        "[1]",
        [label("a", 0, 9000)],
        [label("a", float("nan"), 10)],
        [label(5, 0, 10)],
        [label("a", 0, 10, "up")],
        [label("a", 0, 10, width=600)] * 100,
    ],
    ids=range(8),
)
def test_malformed_labels_leave_the_plain_picture(labels):
    assert not drawn(labels)


places = st.integers(-20, 620)
labels = st.builds(label, st.text(max_size=30), places, places, st.sampled_from([*ALIGNMENTS]))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(labels, max_size=5), st.integers(1, 40))
def test_all_rows_are_as_wide_as_the_view(labels, width):
    assert {strip.cell_length for strip in drawn(labels, width)} <= {width}
