"""`summarize` gives pandas' numbers, and no small group, directly or by subtraction."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest

from porthole_tables.errors import Refusal
from porthole_tables.subtraction import FIRST_ATOMS, Span, bits


def counts(answer):
    return {tuple(row.values())[:-1]: row["n"] for row in answer["rows"]}


@pytest.mark.parametrize("seed", range(8))
def test_it_agrees_with_pandas(make_folder, seed):
    chance = np.random.default_rng(seed)
    size = int(chance.integers(50, 400))
    people = chance.integers(0, size // 2, size) if seed % 2 else np.arange(size)
    frame = pd.DataFrame(
        {
            "mrn": [f"{person:06}" for person in people],
            "ward": chance.choice(["A", "B", "c d", None], size),
            "stage": chance.integers(1, 4, size),
            "x": chance.normal(0, 10.0 ** chance.integers(-4, 6), size),
            "y": chance.integers(-50, 50, size).astype(float),
        }
    )
    frame.loc[chance.random(size) < 0.2, "x"] = None
    folder = make_folder(min_group=1)
    if seed % 4 < 2:
        frame.to_csv(folder.path / "t.csv", index=False)
    else:
        frame.to_csv(folder.path / "t.csv", index=False, sep=";", decimal=",")
    by = [["ward"], ["stage", "ward"], ["stage"]][seed % 3]
    measures = ["mean(x)", "sd(x)", "median(x)", "quartiles(x)", "sum(y)", "corr(x, y)"]
    answer = folder.summarize(by=by, measures=measures, where="y > -40")
    groups = frame[frame.y > -40].groupby(by, dropna=False)
    assert answer["suppressed"] == 0
    for row, (key, group) in zip(answer["rows"], groups, strict=True):
        x = group.x
        assert [row[name] for name in by] == [None if pd.isna(it) else it for it in key]
        assert row["n"] == group.mrn.nunique()
        found = [*(row[name] for name in measures if name != "quartiles(x)")]
        found += row["quartiles(x)"] or [None] * 3
        right = [x.mean(), x.std(), x.median(), group.y.sum(), x.corr(group.y, min_periods=2)]
        right += list(x.quantile([0.25, 0.5, 0.75]))
        assert found == pytest.approx([None if pd.isna(it) else it for it in right], rel=1e-9)


def test_a_small_group_takes_the_next_smallest_with_it(wards):
    answer = wards.summarize(by=["ward"])
    assert (counts(answer), answer["suppressed"]) == ({("A",): 40, ("B",): 30}, 2)
    assert counts(wards.summarize()) == {(): 93}
    assert wards.summarize(where="ward = 'C'")["rows"] == []
    assert wards.summarize(by=["ward"]) == answer


def test_several_earlier_answers_do_not_add_up_to_a_small_group(wards):
    for where in ("", "ward = 'A'", "ward = 'B'"):
        assert wards.summarize(where=where)["rows"]
    assert wards.summarize(where="ward = 'C'")["rows"] == []


def test_a_condition_cannot_be_moved_by_a_few_people(wards):
    assert counts(wards.summarize(where="age < 50")) == {(): 50}
    assert wards.summarize(where="age < 51", measures=["sum(sbp)"])["rows"] == []
    assert counts(wards.summarize(where="age < 60")) == {(): 60}


def test_a_few_people_and_nobody_look_the_same(wards):
    few, none = (wards.summarize(by=["age"], where=f"ward = '{ward}'") for ward in "DZ")
    assert few == none and few["rows"] == []


def test_n_counts_people_and_not_visits(folder):
    rows = [("one", "A", 1)] * 50 + [(f"p{i % 12}", "B", 2) for i in range(36)]
    folder.write("t.csv", "MRN,ward,x", rows + [(f"q{i}", "C", 3) for i in range(11)])
    assert counts(folder.summarize(by=["ward"])) == {("B",): 12}


def test_a_measure_needs_enough_people_with_a_value(folder):
    rows = [(i, "AB"[i % 2], i if i < 2 else None, i if i < 23 else None) for i in range(60)]
    folder.write("t.csv", "mrn,ward,rare,early", rows)
    (row, _) = folder.summarize(by=["ward"], measures=["mean(rare)", "sum(early)"])["rows"]
    assert row == {"ward": "A", "n": 30, "mean(rare)": None, "sum(early)": 132}
    folder.write("u.csv", "mrn,age,x", [(i, i, i if i < 21 else None) for i in range(60)])
    assert folder.summarize("u", where="age < 20", measures=["sum(x)"])["rows"][0]["sum(x)"] == 190
    assert folder.summarize("u", measures=["sum(x)"])["rows"] == [{"n": 60, "sum(x)": None}]


@pytest.mark.parametrize(
    "arguments",
    [
        {"by": ["MRN"]},
        {"by": ["name[1]"]},
        {"by": ["t"]},
        {"by": ["t.to_json()[9:]"]},
        {"by": ["name.lower()"]},
        {"by": ["#2"]},
        {"by": ["columns('na.*')"]},
        {"by": ["max(sbp)"]},
        {"by": ["(SELECT min(name) FROM t)"]},
        {"where": "t.name = 'x'"},
        {"where": "rowid < 20"},
        {"where": "random() < 0.5"},
        {"where": "true) OR (name = 'x'"},
        {"where": "ward::INTEGER = 1"},
        {"measures": ["mean(mrn)"]},
        {"measures": ["corr(age, mrn)"]},
        {"measures": ["max(sbp)"]},
        {"measures": ["sum(if(age = 3, sbp, 0))"]},
        {"measures": ["mean(ward)"]},
    ],
    ids=str,
)
def test_what_is_refused_quotes_no_cell(wards, arguments):
    with pytest.raises(Refusal) as refused:
        wards.summarize(**arguments)
    assert not refused.value.has_values
    assert not any(cell in str(refused.value) for cell in ("Person", "'A'", '"A"', "000"))


def test_bands_and_conditions(wards):
    where = "ward IN ('A', 'B') AND try_cast(sbp AS DOUBLE) BETWEEN 0 AND 500 AND ward LIKE '_'"
    answer = wards.summarize(by=["age // 35 * 35", "CASE WHEN age < 0 THEN 1 END"], where=where)
    assert counts(answer) == {(0, None): 35, (35, None): 35}


def test_an_earlier_question_about_a_column_that_is_gone_does_no_harm(wards):
    wards.summarize(by=["ward"])
    wards.write("t.csv", "mrn,sex", [(i, "FM"[i % 2]) for i in range(40)])
    assert counts(wards.summarize(by=["sex"])) == {("F",): 20, ("M",): 20}


def smallest_difference(groups):
    """By brute force, the fewest people that adding and subtracting the groups leaves."""
    signs = np.array(list(itertools.product((-1, 0, 1), repeat=len(groups))))
    sizes = np.count_nonzero(signs @ np.array(groups), axis=1)
    return sizes[sizes > 0].min()


def test_no_sum_or_difference_of_accepted_groups_is_small():
    chance, refused = random.Random(1), 0
    for _ in range(60):
        span, accepted = Span([[person] for person in range(40)], 5, 7), []
        while len(accepted) < 7:
            start, end = sorted(chance.sample(range(41), 2))
            step = chance.choice([1, 1, 2])
            group = [int(person in range(start, end, step)) for person in range(40)]
            if span.add(bits(range(start, end, step), 40)):
                accepted.append(group)
            else:
                refused += 1
        assert smallest_difference(accepted) >= 5
    assert 60 < refused < 1000


def test_a_small_difference_is_found_wherever_its_atoms_are():
    chance, size = random.Random(1), 2 * FIRST_ATOMS
    # The first twenty atoms are all one person's.
    span = Span([[max(at, 19)] for at in range(size)], 10, 4)
    one, two, three = (chance.getrandbits(size) for _ in range(3))
    assert all(map(span.add, (one, two, three)))
    for few in (range(20), range(100, 109), range(size - 9, size)):
        assert not span.add(one ^ two ^ three ^ bits(few, size))
    assert span.add(one ^ bits(range(size - 10, size), size))


def test_an_expression_to_group_by_can_be_named(folder):
    folder.write("t.csv", "mrn,age", [(f"M{n}", 60 + n % 20) for n in range(40)])
    answer = folder.summarize(by=["cast(floor(age / 10) AS int) * 10 as decade"])
    assert answer["rows"] == [{"decade": 60, "n": 20}, {"decade": 70, "n": 20}]
    with pytest.raises(Refusal, match="two fields named a"):
        folder.summarize(by=["age AS a", "age > 65 AS a"])
    with pytest.raises(Refusal, match="identifies people"):
        folder.summarize(by=["mrn AS code"])
