"""Rules, secrets and rewrites on a call's leaves, and the limits on them."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.config.settings import Config, Rewrite, Rule
from porthole.errors import Stopped, UsageError
from porthole.gate.gate import MAX_CHARACTERS, MAX_DEPTH, MAX_LEAVES
from porthole.gate.rules import check_rules
from porthole.models.calls import Kind
from porthole.models.verdicts import Decision
from tests.gate.provenance.cases import TUNING
from tests.gate.scenes import BARCODE, BARCODES, DISGUISES, TOKEN, assess, labels, marked

RULE = "rule:patient barcode"
barcodes = st.from_regex(BARCODES.pattern, fullmatch=True)
disguises = st.sampled_from(list(DISGUISES.values()))


def leaf_of(value, *rules, **scene):
    return assess({"q": value}, rules=rules or [BARCODES], **scene).leaves[0]


@pytest.mark.parametrize("disguise", DISGUISES)
@pytest.mark.parametrize(("value", "label"), [(BARCODE, RULE), (TOKEN, "secret")])
def test_a_disguised_value_is_flagged_in_values_and_keys(disguise, value, label):
    hidden = DISGUISES[disguise](value)
    leaf = leaf_of(f"look up {hidden} now")
    assert labels(leaf) == [label]
    assert marked(leaf)[0] in hidden
    assert len(marked(leaf)[0]) >= len(value)
    in_key = leaf_of({hidden: [1]})
    assert (labels(in_key), marked(in_key)) == ([label], [])


@given(barcodes, disguises, st.text(), st.text())
def test_the_span_is_on_the_match_whatever_surrounds_it(barcode, disguise, before, after):
    hidden = disguise(barcode)
    (flag,) = leaf_of(f"{before} ; {hidden} ; {after}").flags
    first, last = len(before) + 3, len(before) + 3 + len(hidden)
    assert any(first <= start and start + 12 <= end <= last for start, end in flag.spans)


@given(st.lists(st.text("ab1 \n%64", max_size=6), max_size=6), st.data())
def test_a_leaf_gets_the_same_flags_alone_as_among_others(texts, data):
    patterns = [r"a\s+b", r"^a1$", r"\Aa", r"(?s)a.*b", r"[^a]+", r"a(?!\s)", r"\bb\b", r"1*"]
    rule = Rule("r", data.draw(st.sampled_from(patterns)))
    together = assess({"a": texts}, rules=[rule]).leaves
    for text, leaf in zip(texts, together, strict=False):
        assert marked(leaf) == marked(assess({"a": text}, rules=[rule]).leaves[0])


@pytest.mark.parametrize("shift", range(-20, 3, 7))
def test_base64_on_the_edge_of_a_window_is_read(shift):
    assert labels(leaf_of(" " * ((3 << 18) + shift) + DISGUISES["base64"](BARCODE))) == [RULE]


def test_other_spellings_and_types_match():
    name = Rule("name", "Jürgen Müller")
    for text in ("J%C3%BCrgen+M%C3%BCller", "Ju\u0308rgen Mu\u0308ller", "JÜRGEN\xa0MÜLLER"):
        assert marked(leaf_of(text, name)) == [text]
    assert labels(leaf_of(DISGUISES["base64"]("Jürgen Müller"), name)) == ["rule:name"]
    assert marked(leaf_of(1234567, Rule("mrn", r"^\d{7}$"))) == ["1234567"]
    assert labels(leaf_of("SElW", Rule("short", r"\bHIV\b"))) == ["rule:short"]


def test_ordinary_text_and_numbers_do_not_decode_into_matches():
    rules = [Rule("a", r"\bHIV\b"), Rule("b", r"\bP\d+"), Rule("c", r"\w@\w+\.org")]
    texts = [*TUNING.queries, *(n / 9973 for n in range(3000))]
    assert assess({"texts": texts}, rules=rules).labels == []


def test_a_rewrite_is_shown_and_checked_on_both_sides():
    rewrites = [Rewrite(r"(ENSG\d{11})\.\d+", r"\1"), Rewrite("_", "-"), Rewrite("TCGA-3C.*", "")]
    asked = {"genes": ["ENSG00000141510.18", 7], "made": "TCGA_A1_A0SB", "lost": BARCODE}
    result = assess(asked, rules=[BARCODES], rewrites=rewrites)
    gene, number, made, lost = result.leaves
    assert result.arguments == {"genes": ["ENSG00000141510", 7], "made": "TCGA-A1-A0SB", "lost": ""}
    assert (gene.original, number.original) == (asked["genes"][0], None)
    assert asked["genes"][0].endswith(".18")
    assert marked(made) == ["TCGA-A1-A0SB"]
    assert (labels(lost), marked(lost)) == ([RULE], [])


def test_a_rewrite_keeps_to_its_server_tool_and_kinds():
    elsewhere = [Rewrite("a", "b", server="other"), Rewrite("a", "b", tool="get_*")]
    assert leaf_of("a", rewrites=elsewhere).text == "a"
    assert leaf_of("a", rewrites=[Rewrite("a", "b")], kind=Kind.ELICITATION).text == "a"
    assert leaf_of("A", rewrites=[Rewrite("(?i)a", "b", "w*", "s*")]).text == "b"


def test_reasons_never_repeat_what_was_matched():
    result = assess({"by": {BARCODE: TOKEN}}, rules=[BARCODES])
    assert result.decision is Decision.ASK
    assert len(result.reasons) == 3
    assert BARCODE not in str(result.reasons)
    assert TOKEN not in str(result.reasons)


def test_a_bad_pattern_is_named_even_for_a_call_without_arguments():
    with pytest.raises(UsageError, match='rule "broken"'):
        assess({}, rules=[Rule("broken", "TCGA-[")])
    config = Config(rewrites=[Rewrite("(", ""), Rewrite("(a)", r"\2"), Rewrite("b", r"\g<x>")])
    with pytest.raises(UsageError) as error:
        check_rules(config)
    assert str(error.value).count("is not valid") == 3


@pytest.mark.parametrize(
    "scene",
    [{"rules": [Rule("endless", "(a|aa)+$")]}, {"rewrites": [Rewrite("(a|aa)+$|endless", "")]}],
)
def test_a_pattern_that_backtracks_without_end_stops_the_call(scene):
    with pytest.raises(Stopped, match=r"endless.*too long"):
        assess({"q": "a" * 80 + "!"}, **scene)


def nested(depth):
    value = BARCODE
    for _ in range(depth):
        value = {"a": value}
    return value


def test_arguments_past_a_limit_are_refused():
    assert assess(nested(MAX_DEPTH), rules=[BARCODES]).labels == [RULE]
    for arguments, words in [
        (nested(MAX_DEPTH + 1), "levels deep"),
        (nested(100_000), "levels deep"),
        ({"a": [0] * (MAX_LEAVES + 1)}, "values"),
        ({"a": "x" * MAX_CHARACTERS}, "characters"),
        ({"k" * 100_000: [0] * 1000}, "characters"),
    ]:
        with pytest.raises(Stopped, match=words):
            assess(arguments)


def test_importing_the_gate_imports_no_pattern_library():
    code = "import sys, porthole.gate.gate; print('regex' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
