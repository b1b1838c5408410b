"""What the answer to a server's question is held to."""

import pytest

from porthole.schema.validation import answer_problems
from tests.schema.builders import STRING, obj


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("email", "a@example.org", ["a", "a b@example.org", ""]),
        ("uri", "urn:isbn:1", ["example.org", "https://a b"]),
        ("date", "2024-02-29", ["2025-02-29", "20240229", "29/02/2024"]),
        ("date-time", "2024-02-29T10:00:00.5+01:00", ["2024-02-29T10:00:00", "2024-02-29"]),
    ],
)
def test_formats(name, right, wrong):
    schema = obj(x=STRING | {"format": name})
    assert answer_problems(schema, {"x": right}) == answer_problems(schema, {}) == []
    for text in wrong:
        assert [problem.path for problem in answer_problems(schema, {"x": text})] == ["x"]


def test_required_text_is_blank_only_where_the_server_offers_that():
    schema = obj(["a", "b", "c"], a=STRING, b=STRING | {"default": ""}, c={"enum": ["", "x"]})
    found = answer_problems(schema, dict.fromkeys("abc", ""))
    assert [(problem.path, problem.message) for problem in found] == [("a", "is required")]
