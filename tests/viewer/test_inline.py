"""Tables, pictures and marks as lines for another page."""

import base64

from PIL import Image

from porthole.models.verdicts import Verdict
from porthole.results.tables import Table
from porthole.ui.verdicts import COLOURS, arguments_went, result_went
from porthole.ui.viewer.inline import picture_lines, table_lines
from tests.viewer.harness import picture


def test_a_table_never_shows_half_a_number_and_counts_what_it_leaves_out():
    table = Table(["gene", "n", "p"], [[f"G{n}", n, 0.123456789] for n in range(11)])
    lines = [line.plain for line in table_lines(table, 18, most_rows=2)]
    assert lines == ["gene  n", "G0    0", "G1    1", "… 9 more rows, 1 …"]
    assert table_lines(table, 40)[-1].plain == "G10   10  0.123456789"


def test_a_picture_keeps_its_shape():
    data = base64.b64decode(picture(Image.new("RGB", (400, 200), "red"))["data"])
    lines = picture_lines(data, 100, most_rows=10)
    assert [line.cell_length for line in lines] == [40] * 10
    assert lines[0].spans[0].style.background.rgb == (255, 0, 0)


def test_a_result_that_left_is_not_green_though_its_arguments_stayed():
    line = arguments_went(Verdict.STAYS) + " · " + result_went("sent to Anthropic", Verdict.LEAVES)
    assert line.plain == "arguments ■ stayed · result ↗ sent to Anthropic"
    green = [line.plain[a:b] for a, b, style in line.spans if style == COLOURS[Verdict.STAYS]]
    assert green == ["■ stayed"]
