"""Whatever spelling of a private value the gate can flag, the ledger's search can find."""

import json
import random
from datetime import date, timedelta
from pathlib import Path

import pytest

from porthole.config.settings import Rule
from porthole.gate.matcher import Strings, scan
from porthole.gate.provenance import tokens_of
from porthole.gate.tokens import located, sought
from porthole.secrets import Secrets
from tests.gate.provenance.cohorts import DATE_SPELLINGS
from tests.gate.scenes import DISGUISES
from tests.store.stores import entered

NAMES = ["Ngozi Okafor", "Jürgen Müller", "Søren Kierulf", "Anne-Marie Quarrington", "Nat Rußwurm"]
AROUND = ["{}", "about {} today", "({}[tiab])", "a\n{}\nb", "C:\\{}\\scan", "61,{},x", "q={}&n=1"]
# The other two garble what is not printable ASCII.
HIDING = [hide for name, hide in DISGUISES.items() if name not in ("full width", "tag characters")]


def a_date(chance):
    day = date(1930, 1, 1) + timedelta(chance.randrange(30_000))
    more = ["%B %-dth, %Y", "%d%m%Y", "%m%d%Y", "%-d of %b '%y", "%Y年%-m月%-d", "%d_%m_%Y"]
    return day.strftime(chance.choice(["%Y-%m-%d", "%d/%m/%Y", "%-d %B %Y"])), [
        day.strftime(each) for each in [*DATE_SPELLINGS, *more]
    ]


def an_id(chance):
    number = str(chance.randrange(10**6, 10**7))
    groups = f"{number[:3]} {number[3:]}"
    return f"MRN-{number}", [number, groups, *(f"mrn{gap}{number}" for gap in ["", *"_./ #"])]


def a_padded_id(chance):
    number = chance.randrange(10**4, 10**5)
    return f"00{number}", [f"00{number}", f"X00{number}", f"{number}", f"{number}.0"]


def a_telephone(chance):
    groups = [str(chance.randrange(10 ** (size - 1), 10**size)) for size in (3, 3, 4)]
    ways = [*(gap.join(groups) for gap in ["", *" -."]), "({}) {}-{}".format(*groups)]
    return chance.choice(ways), [*ways, "+1 {} {} {}".format(*groups)]


def a_foreign_telephone(chance):
    own = "44 {} {} {}".format(*(chance.randrange(10**n, 10 ** (n + 1)) for n in (2, 1, 1)))
    ways = [f"+41 (0){own}", f"+41 {own}", f"0{own}", f"0{own}".replace(" ", ".")]
    return chance.choice(ways), [*ways, f"0041{own}".replace(" ", "")]


def an_address(chance):
    number = chance.randrange(1000, 9999)
    page, host = f"page.example/jo.ng{number}", f"2001:db8::{number}"
    return chance.choice(
        [
            (f"https://www.{page}", [page, f"http://{page.upper()}/about"]),
            (host, [host, host.upper().replace("::", ":0::")]),
        ]
    )


def a_name(chance):
    name = chance.choice(NAMES)
    first, last = name.split()
    ways = [name.upper(), f"{last}, {first}", f"{first}_{last}", name.replace("-", " ")]
    return name, [name, *ways]


def a_micro_rna(chance):
    number = chance.randrange(10, 900)
    return f"hsa-mir-{number}", [f"miR-{number}-5p", f"microRNA {number}", f"miRNA{number}"]


def a_place(chance):
    degrees = chance.uniform(0, 90)
    return f"{degrees:.6f}", [f"{degrees:.{places}f}" for places in (3, 4, 6)]


@pytest.mark.parametrize(
    "kind",
    [
        a_date,
        an_id,
        a_padded_id,
        a_telephone,
        a_foreign_telephone,
        an_address,
        a_name,
        a_micro_rna,
        a_place,
    ],
)
def test_a_value_that_the_gate_flags_as_it_leaves_is_found(store, kind):
    chance, flagged = random.Random(kind.__name__), 0
    for number in range(6):
        value, ways = kind(chance)
        remembered = tokens_of({"lat" if kind is a_place else "value": value})
        listed = Path(f"{number}.txt").absolute()
        listed.write_text(value)
        sent = {}
        for _ in range(30):
            hide = chance.choice([str, chance.choice(HIDING)])
            text = hide(chance.choice(AROUND).format(chance.choice(ways)))
            strings = Strings([text])
            if scan(strings, [Rule("listed", values=str(listed))], Secrets()) or any(
                located(view.text, sought(view.text) & remembered) for view in strings.views
            ):
                content = json.dumps({"q": text}, ensure_ascii=chance.random() < 0.5)
                sent[entered(store, content).id] = text
        found = {entry.id for entry in store.ledger.stream(value)}
        assert [text for id, text in sent.items() if id not in found] == [], value
        flagged += len(sent)
    assert flagged > 60
