"""Tie each number, PMID and gene symbol in an answer to the field of a result that holds it.

A number is supported if a field has its value, under a name that fits the sentence: the same
measure (a hazard ratio is not a weight) of the same subject (Factor1 is not Factor2).
"""

import json
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from math import isfinite
from operator import attrgetter, itemgetter
from string import digits

from porthole.agent.events import Mark, MarkKind
from porthole.models.plain import Json, Parts, spell

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−⁺", "0123456789--+")
_NUMBER = r"""
    (?P<sign>(?<![\w%)])[-−])?
    (?P<digits>(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)
    (?:(?:[eE]|\ ?[×x*]\ ?10(?:\^|(?=[⁰¹²³⁴-⁹⁻])))
       (?P<power>[-−+]?\d{1,3}|⁻?[⁰¹²³⁴-⁹]{1,3}))?
    (?P<percent>\ ?(?:%|per\ ?cent))?
"""
_NAME = r"(?P<name>[^\W\d](?:[\w-]|(?<=\d)\.\d)*)"
# Passed over: list markers, placeholders, references, addresses, and the 95% of an interval.
_IN_ANSWER = re.compile(
    rf"""^[\ \t#>*]*\d{{1,2}}[.)](?=[\ *]) | \[(?:masked|secret|withheld|result):[^\]\n]{{1,500}}\]
    | (?:PMIDs?\W{{0,4}}|(?:https?://)?pubmed\.ncbi\.nlm\.nih\.gov/)(?P<pmid>\d{{1,9}})
    | https?://\S+ | 9[059]\ ?%(?=\ (?:CI|conf|cred|interval)) | {_NAME} | {_NUMBER}""",
    re.VERBOSE | re.MULTILINE,
)
_IN_TEXT = re.compile(rf"\[masked:[^\]\s]+\] | {_NAME} | {_NUMBER}", re.VERBOSE)
_SENTENCE_END = re.compile(r"(?<!\bvs)(?<!\bal)(?<!\be\.g)[.!?][)*]*\s+(?=[A-Z*(\[])|\n")
_BETWEEN_NUMBERS = re.compile(r"(?<![\w.])(?<![Ff]actor )\d[\d.,]*(?:e-?\d+)?(?![\d.]*% CI)")
_CLAUSE_END = re.compile(
    r"[,;)\n]|\([^()]*=|\.\s| and | vs| but |(?<![\w.])(?<![Ff]actor )\d[\d.]*"
)
_NUMBERED = re.compile(r"[A-Za-z]{4}[ _]?\d")
_ITEM = re.compile(r"\s*([-*•] |\||\d+[.)] )")
_WORD = re.compile(r"[^\W_]+")
_GENE = re.compile(r"[A-Z][A-Z0-9]{2,9}(?:-[A-Z0-9]{1,4})?|C\d{1,2}orf\d+")
_ABOUT_GENES = re.compile(r"(?i)\b(gene|marker|symbol|express|mutat|protein|transcript|weight)")
_NOT_GENES = frozenset(
    "AND ANOVA API AUC BMI COX CNV CPM CSV DCIS DFS DNA EMT FDR FPKM GSEA GWAS HER2 HTML IHC IQR"  # noqa: SIM905
    " JSON KEGG MCP MOFA MOFA2 NOT NOTE PAM50 PCA PCR PDF PFS PMID PMIDS RNA RNA-SEQ ROC SNP TCGA"
    " TCGA-BRCA TNBC TPM UMAP URL".split()
)

# What a number measures, as a sentence or a field's name says it. The longer spellings come first.
_MEASURES = {
    "hazard": r"hazard( ratios?)?|hrs?",
    "odds": r"odds( ratios?)?",
    "p": r"p ?(val(ue)?s?|adj(usted)?)?|q ?(val(ue)?s?)?|fdr|significance",
    "eta": r"(eta|η)( ?(squared|sq|2|²))?|effect size",
    "variance": r"r ?(2|²|squared)|varia(nce|tion)|explain(s|ed|ing)?",
    "correlation": r"r|rho|ρ|corr(elat\w+)?|pearson|spearman",
    "balanced": r"balanced accuracy",
    "accuracy": r"accura(cy|te)|correctly",
    "f1": r"(macro )?f1",
    "auc": r"auc|auroc|c index|concordance",
    "recall": r"recall|sensitivity",
    "precision": r"precision|specificity",
    "fold": r"(log ?2? ?)?(fold( change)?|fc)",
    "events": r"events?|died|deaths?",
    "mean": r"means?|averag\w+|avg",
    "median": r"medians?",
    "spread": r"sd|std|stdev|standard deviations?",
    "interval": r"ci|(confidence )?intervals?|low|high|lower|upper",
    "weight": r"weights?|weighted|loadings?|coef(ficients?)?",
    "count": r"n|counts?|number|patients?|samples?|cases?|tumou?rs|subjects?|participants?|people",
}
_MEASURE = re.compile("|".join(rf"(?P<{k}>(?<!\w)(?:{v})(?!\w))" for k, v in _MEASURES.items()))
# Results often give these under nothing but their subject's name.
_LOOSE = frozenset({"weight", "count"})
_COMMON = frozenset({"mean", "median", "spread"})
_ADJECTIVES = ("low", "high", "lower", "upper")
_FILLERS = frozenset(
    "a an and are as at be by data for from get has have in is it its of on or result that the"  # noqa: SIM905
    " this to top value was were with".split()
)
_LONGEST_LABEL = 60
# Fields that one number is compared with, and all the numbers of an answer together.
_MOST_CANDIDATES, _MOST_COMPARISONS = 5_000, 300_000
_REACH = 300
_CLAUSES = 12

# One of several like things, as its words, with those of all of them: a row's or a key's name.
Subject = tuple[str, frozenset[str]]
Subjects = tuple[Subject, ...]
# A call, a field in its result, and what stands there.
Place = tuple[str, Parts, str]


@dataclass(slots=True)
class ResultField:
    """A number in a result."""

    value: float
    call: str
    parts: Parts
    # The words that name it most closely, and all the words on the way to it.
    name: str
    names: str
    subjects: Subjects = ()


@dataclass
class Sentence:
    """What an answer says around one number. Each text is in `_words`' form."""

    measures: set[str]
    # Whether the measure is named just before the number, and so cannot be another number's.
    stated: bool
    # Its own clause, and then ever more distant ones. Each has a space at both ends.
    clauses: list[str]
    # The words of all of it, and of the line that leads into its list or table.
    context: set[str]
    phrases: list[set[str]]
    # For each clause, the rows and keys of any result that it names.
    subjects: list[set[str]]


class Evidence:
    """The results that the model has been given. They are read when an answer first needs them."""

    def __init__(self) -> None:
        self._unread: list[tuple[str, str, list[str]]] = []
        self._fields: list[ResultField] = []
        self._known: set[object] = set()
        # Each word of the results, and where it first stands.
        self._places: dict[str, Place] = {}
        self._mentioned: set[str] = set()
        self._asked: set[str] = set()
        self._subjects: set[str] = set()

    def add(self, call: str, about: str, texts: list[str]) -> None:
        """`about` is the tool's name and arguments, which say what a bare number is."""
        self._unread.append((call, about, texts))

    def mention(self, text: str) -> None:
        """Take a question: its names are no invention, and it says what "There are 5" counts."""
        self._asked = set(_words(text[:_REACH]).split())
        self._mentioned.update(_WORD.findall(text.upper()))

    def check(self, answer: str) -> list[Mark]:
        """A mark for each number, PMID and gene symbol, in order."""
        marks = []
        about_genes = bool(_ABOUT_GENES.search(answer))
        matches = list(_IN_ANSWER.finditer(answer))
        numbers = sum(bool(match["digits"]) for match in matches)
        most = min(_MOST_COMPARISONS // max(numbers, 1), _MOST_CANDIDATES)
        for match in matches:
            if match["digits"] and not _is_a_rank(answer, match):
                self._read()
                marks.append(_mark(match.span(), self._number(answer, match, most)))
            elif match["pmid"]:
                self._read()
                marks.append(_mark(match.span("pmid"), self._places.get(match["pmid"])))
            elif about_genes and _is_a_gene(answer, match):
                self._read()
                first, *_ = words = _WORD.findall(match[0].upper())
                if not all(word in self._places or word in self._mentioned for word in words):
                    marks.append(_mark(match.span(), None))
                elif first in self._places:
                    marks.append(_mark(match.span(), self._places[first]))
        return marks

    def _number(self, answer: str, match: re.Match[str], most: int) -> Place | None:
        before = answer[max(match.start() - _REACH, 0) : match.start()]
        if match[0].isdigit():
            # An id needs no name, and "Factor 7" is one name.
            stem = re.search(r"([A-Za-z]+?)s? (\d+(,| and|, and) )*\Z", before[-40:])
            key = match[0] if len(match[0]) > 6 else stem and f"{stem[1]}{match[0]}".upper()
            if key and key in self._places:
                return self._places[key]
        sentence = _sentence(answer, *match.span(), self._subjects)
        sentence.context |= self._asked
        ranges = list(_ranges(match))
        if "p" in sentence.measures and (bound := re.search(r"[<≤>≥][ =]*\Z", before)):
            value = _value(match)
            ranges = [(0, value) if bound[0][0] in "<≤" else (value, 1)]
            sentence.measures = {"p"}
        fields = [field for low, high in ranges for field in self._between(low, high, most)]
        alike = Counter((field.call, field.name, field.value) for field in fields)
        fits = ((_fit(f, sentence, alike[f.call, f.name, f.value] > 1), f) for f in fields)
        fit, best = max(fits, key=itemgetter(0), default=(0, None))
        return (best.call, best.parts, f"{best.value:.15g}") if best and fit else None

    def _between(self, low: float, high: float, most: int) -> list[ResultField]:
        value = attrgetter("value")
        first = bisect_left(self._fields, low, key=value)
        last = bisect_right(self._fields, high, key=value)
        return self._fields[first : min(last, first + most)]

    def _read(self) -> None:
        for call, about, texts in self._unread:
            pieces = [_data_in(text) or text for text in texts]
            value = pieces[0] if len(pieces) == 1 else pieces
            for field in self._walk(call, (), value, "", _words(about), _named_in(about)):
                # A repeat of a field supports nothing more.
                key = (field.value, field.name, field.names, field.subjects)
                if key not in self._known:
                    self._known.add(key)
                    self._fields.append(field)
        if self._unread:
            self._fields.sort(key=attrgetter("value"))
            self._unread.clear()

    def _walk(
        self, call: str, parts: Parts, value: Json, name: str, names: str, subjects: Subjects
    ) -> Iterator[ResultField]:
        if isinstance(value, str):
            if len(parts) < 50 and (data := _data_in(value)) is not None:
                yield from self._walk(call, parts, data, name, names, subjects)
            else:
                self._note(value, call, parts)
                yield from _in_prose(call, parts, value, name, names, subjects)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            self._note(str(value), call, parts)
            if abs(value) < 1e300:
                yield ResultField(value, call, parts, name or names, names, subjects)
        elif isinstance(value, list | dict) and len(parts) < 50:
            yield ResultField(len(value), call, parts, f"{name} {_words('items')}", names, subjects)
            names = " ".join([names, *_labels(value)])
            for key, child, own, more in _children(value, name):
                self._subjects.update(s for s, peers in more if len(peers) > 1 and not _measures(s))
                self._note(key if isinstance(key, str) else "", call, (*parts, key))
                all_names = f"{names} {own}"
                yield from self._walk(call, (*parts, key), child, own, all_names, subjects + more)

    def _note(self, text: str, call: str, parts: Parts) -> None:
        for word in _WORD.findall(text.upper()):
            self._places.setdefault(word, (call, parts, word))


def number_spans(answer: str, numbers: Collection[str]) -> list[tuple[int, int]]:
    """Where these numbers stand in the answer."""
    return [m.span() for m in _IN_ANSWER.finditer(answer) if m["digits"] and m[0] in numbers]


def _mark(span: tuple[int, int], place: Place | None) -> Mark:
    if place is None:
        return Mark(*span, MarkKind.UNSUPPORTED)
    return Mark(*span, MarkKind.SUPPORTED, place[0], spell(place[1]), place[2])


def _fit(field: ResultField, sentence: Sentence, shared: bool) -> int:
    """How well a field's name fits the sentence, or zero. `shared`: its peers have its value."""
    if not all(_is_meant(label, peers, sentence) for label, peers in field.subjects):
        return 0
    name = set(field.name.split()) - _FILLERS
    close, adjacent = len(name & sentence.context), name.intersection(sentence.clauses[0].split())
    named = [any(f" {label} " in c for c in sentence.clauses) for label, _ in field.subjects]
    strangers = [
        {s for s in each if f" {s} " not in f" {field.names} "} for each in sentence.subjects
    ]
    if any(strangers) and not any(named) and (field.subjects or strangers[0]):
        return 0
    measures = _measures(field.name) or _measures(field.names) - _LOOSE
    agreed = (measures | {"variance"} if "eta" in measures else measures) & sentence.measures
    if agreed - _LOOSE - _COMMON:
        return 4 + close + sum(named)
    about_another = sentence.measures and not agreed and (sentence.stated or not adjacent)
    if about_another and (measures - _LOOSE or not sentence.measures & _LOOSE):
        return 0
    # A count or a mean could be of anything, so the sentence must say of what.
    listed = [found for found, (_, peers) in zip(named, field.subjects, strict=True) if peers]
    if listed and not (listed[-1] or shared or (close and not measures)):
        return 0
    return 1 + close + sum(named) if close or agreed or any(named) else 0


def _is_meant(label: str, peers: frozenset[str], sentence: Sentence) -> bool:
    """False if the nearest clause that names one of its kind names another."""
    stem = label.rstrip(digits)
    for clause, phrases in zip(sentence.clauses, sentence.phrases, strict=True):
        if f" {label} " in clause:
            return True
        if (stem != label and f"{stem}#" in phrases) or not peers.isdisjoint(phrases):
            return False
    return True


def _children(
    value: list[Json] | dict[str, Json], name: str
) -> Iterator[tuple[str | int, Json, str, Subjects]]:
    """Each child with its key, its closest name, and the subjects that it adds."""
    if isinstance(value, list):
        rows = [_labels(item) for item in value]
        peers = frozenset(label for row in rows for label in row)
        for index, (item, row) in enumerate(zip(value, rows, strict=True)):
            yield index, item, name, tuple((label, peers) for label in row[:1])
        return
    keys = {key: _words(key) for key in value}
    # A map, such as of genes to weights, as against a record of different things.
    alike = len({float if type(child) is int else type(child) for child in value.values()}) == 1
    peers = frozenset(w for w in keys.values() if alike and w not in _FILLERS and not _measures(w))
    labels = _labels(value)
    shared = _named_in(" ".join(labels))
    for key, child in value.items():
        own = keys[key]
        if own in _FILLERS:
            own = " ".join([name, *labels])
        elif own in peers:
            own = f"{own} {name}" if _measures(name) else own
        yield key, child, own, shared + (((keys[key], peers),) if keys[key] in peers else ())


def _labels(row: Json) -> list[str]:
    values = row.values() if isinstance(row, dict) else ()
    texts = (v for v in values if isinstance(v, str) and 0 < len(v) <= _LONGEST_LABEL)
    return [words for text in texts if (words := _words(text)) and not words[0].isdigit()]


def _named_in(text: str) -> Subjects:
    """Numbered names, such as Factor1, whose peers need not be listed."""
    found = re.findall(r"\b[a-z]{4,}\d+\b", _words(text))
    return tuple((name, frozenset()) for name in found) if len(set(found)) == 1 else ()


def _data_in(text: str) -> Json:
    """The JSON or the table that a text holds, if it holds one."""
    if text.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            pass
    lines = [line for line in text.splitlines() if re.search(r"\w", line)]
    for separator in "\t|,;":
        rows = [[cell.strip(' "') for cell in line.split(separator)] for line in lines]
        # The last row may have been cut.
        even = len(rows) > 1 and all(len(row) == len(rows[0]) > 1 for row in rows[:-1])
        if even and all(len(cell.split()) < 5 for cell in rows[0]):
            return [dict(zip(rows[0], row, strict=False)) for row in rows[1:]]
    return None


def _in_prose(
    call: str, parts: Parts, text: str, name: str, names: str, subjects: Subjects
) -> Iterator[ResultField]:
    """A number in a text is named by the words around it."""
    for match in _IN_TEXT.finditer(text):
        if match["digits"] and isfinite(value := _value(match)):
            start, end = match.span()
            before = _CLAUSE_END.split(text[max(start - 60, 0) : start])[-1]
            after = _CLAUSE_END.split(text[end : end + 40])[0]
            around = _words(f"{before} {after}")
            around += " interval" * _ends_a_range(text, start, end)
            own = around if _measures(around) else f"{around} {name}".strip()
            line = text[max(start - _REACH, 0) : start].rpartition("\n")[2]
            more = _named_in(line) if not subjects and _NUMBERED.search(line) else ()
            yield ResultField(
                value, call, parts, own or names, f"{names} {around}", subjects + more
            )


def _sentence(answer: str, start: int, end: int, subjects: set[str]) -> Sentence:
    earlier = answer[max(start - 10 * _REACH, 0) : start].split("\n")
    line, rest = earlier.pop(), answer[end : end + _REACH].partition("\n")[0]
    listed = bool(_ITEM.match(line))
    lead = next((each for each in reversed(earlier) if each.strip() and not _ITEM.match(each)), "")
    if line.lstrip().startswith("|"):
        above = list(takewhile(lambda each: each.lstrip().startswith("|"), reversed(earlier)))
        header = above[-1].split("|") if above else []
        column = "".join(header[line.count("|") :][:1])
        row, _, cell = line.rpartition("|")
        before, after = f"{column} {cell}", rest.partition("|")[0]
        clauses = [f"{before} {after} {row}"]
    else:
        *sentences, before = _SENTENCE_END.split(line[-_REACH:])
        after, lead = _SENTENCE_END.split(rest)[0], lead if listed else " ".join(sentences[-1:])
        clauses = (
            [before] if "respectively" in after else _BETWEEN_NUMBERS.split(before)[:-_CLAUSES:-1]
        )
    following = " ".join(_CLAUSE_END.split(after)[0].split()[:5])
    if not line.lstrip().startswith("|") and "respectively" not in after:
        clauses.insert(0, f"{_CLAUSE_END.split(clauses[0])[-1]} {following}")
    *others, since = _BETWEEN_NUMBERS.split(before)
    # In "166 patients is 0.8", the patients are the earlier number's.
    stated = _stated(re.sub(r"^( [\w-]+){1,2}s\b", "", since) if others else since)[-1:]
    measures = stated + _stated(following)[:1] or _stated(f"{before} {after}")
    if _ends_a_range(answer, start, end):
        bracketed = re.search(r"(?:[(\[|]|CI)\W*[\d.%]*( to |[-–, ]*)\Z", line[-40:])
        measures = ["interval"] if bracketed else [*measures, "interval"]
    clauses = [f" {_words(clause)} " for clause in clauses + [lead] * listed]
    context = set(" ".join([*clauses, _words(f"{after} {lead}")]).split())
    phrases = [_phrases(clause) for clause in clauses]
    named = [subjects & each for each in phrases]
    return Sentence(
        set(measures or _stated(lead) * listed), bool(stated), clauses, context, phrases, named
    )


def _ends_a_range(text: str, start: int, end: int) -> bool:
    first = re.match(r"%?( to | ?– ?|-)[-−]?\d", text[end : end + 8])
    return bool(first or re.search(r"\d%?( to | ?– ?|-)\Z", text[max(start - 8, 0) : start]))


def _phrases(clause: str) -> set[str]:
    """Each run of a few words, and for a numbered name such as factor2 also factor#."""
    words = clause.split()
    runs = {" ".join(words[at : at + n]) for at in range(len(words)) for n in range(1, 7)}
    return runs | {f"{word.rstrip(digits)}#" for word in words if word[-1] in digits}


def _stated(text: str) -> list[str]:
    found = _MEASURE.finditer(_words(text))
    return [str(match.lastgroup) for match in found if match[0] not in _ADJECTIVES]


@lru_cache(maxsize=4096)
def _measures(words: str) -> frozenset[str]:
    return frozenset(str(match.lastgroup) for match in _MEASURE.finditer(words))


@lru_cache(maxsize=4096)
def _words(text: str) -> str:
    """Lower case and singular, without punctuation. Factor 1 and factor_1 become factor1."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", text).lower()
    text = re.sub(r"\b([a-z]{4,})[ _](\d{1,3})\b(?![.,]\d|%)", r"\1\2 \1", text)
    return " ".join(re.sub(r"(?<=\w{2}[^s])s$", "", word) for word in _WORD.findall(text))


def _is_a_rank(answer: str, match: re.Match[str]) -> bool:
    """A table's row number, or a count of what the answer itself lists, claims nothing."""
    before = answer[max(match.start() - 8, 0) : match.start()]
    return (
        match[0].isdigit() and len(match[0]) < 3 and bool(re.search(r"(\n\| *|[Tt]op.)\Z", before))
    )


def _is_a_gene(answer: str, match: re.Match[str]) -> bool:
    """A symbol without a digit looks like any abbreviation, unless its sentence is about genes."""
    name = match["name"]
    if not name or not _GENE.fullmatch(name) or name in _NOT_GENES:
        return False
    around = answer[max(match.start() - 80, 0) : match.end() + 80]
    return bool(re.search(r"\d", name) or re.search(r"(?i:gene)|\b[A-Z]{2,}\d", around))


def _ranges(match: re.Match[str]) -> Iterator[tuple[float, float]]:
    """The values that round to a number as it is written."""
    value = _value(match)
    decimals = len(match["digits"].partition(".")[2])
    slack = float(f"0.5e{_power(match) - decimals}") + abs(value) * 1e-14
    if value < 10 and match[0].isdigit():
        # A small whole number is a count far more often than a rounding.
        slack = 0
    scales = [1.0]
    if match["percent"] or re.match(r"( to |[-–])[\d.]+%", match.string[match.end() :][:20]):
        scales.append(0.01)
    elif abs(value) < 1 and decimals >= 3:
        scales.append(100)
    for scale in scales:
        # Without a sign, it may be the size of a negative number.
        for signed in (value,) if match["sign"] else (value, -value):
            yield (signed - slack) * scale, (signed + slack) * scale


def _power(match: re.Match[str]) -> int:
    return int(match["power"].translate(_SUPERSCRIPTS)) if match["power"] else 0


def _value(match: re.Match[str]) -> float:
    size = float(f"{match['digits'].replace(',', '')}e{_power(match)}")
    return -size if match["sign"] else size
