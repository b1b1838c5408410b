"""Choose the tokens of a private result that are worth remembering."""

import json
import re
from collections.abc import Iterator

from porthole.gate.decodings import unescaped
from porthole.gate.media import payload
from porthole.gate.tokens import (
    COMPOUND,
    DECIMAL,
    MAX_LENGTH,
    MAX_PARTS,
    MICRO_RNA,
    SPACED_NUMBER,
    folded,
    is_common,
    micro_rna,
    name_pair,
    phrase,
    words,
)
from porthole.models.plain import Json, JsonObject

# No other thread runs while a pattern goes through one window.
_WINDOW = 1 << 16
_SUBJECT = "patient|subject|participant|donor|sample|case|record|mrn|id"
_ID_KEY = rf"(?i:(?:^|[\W_])(?:{_SUBJECT})(?:s|_?no|_?number)?$)|Ids?$"
# A short number counts where the text calls it an id, or where it starts a row of a table.
_SHORT_ID = rf"(?i)(?:\b(?:{_SUBJECT})[ #:=]{{1,3}}|\n\|? ?(?=\d+ ?[,\t|]))(\d{{3,4}})\b(?!\.\d)"
_TWO_CAPITALISED = r"([A-Z](?<!\w.)[A-Za-z]++),? (?=([A-Z][A-Za-z]+))"
_RANGE = r"[1-9]?0+-[1-9]\d?00+|(?:19|20)\d\d-(?:19|20)\d\d"
_FIELD_NAME = r"_*[a-z]+\d?(?:_[a-z]+\d?|[A-Z][a-z]+\d?)+|_*[a-z]+"


def remembered_tokens(result: JsonObject, arguments: JsonObject) -> set[str]:
    """What to store for a private result.

    A value counts even if the arguments held it too, since a private server that confirms a
    patient's id has said something about it. Only the arguments' names are known not to be data.
    """
    texts, values, tokens = _contents(result, set(arguments))
    compounds: set[str] = set()
    for text in _windows([*texts, *values]):
        text = unescaped(text)
        compounds.update(re.findall(COMPOUND, text))
        tokens.update(re.sub(r"\D", "", each) for each in re.findall(SPACED_NUMBER, text))
        tokens.update(each for each in re.findall(_SHORT_ID, text) if _is_id(each, 3))
        tokens.update(re.findall(r"(?:Mrs?|Ms|Miss|Dr)\.? ([A-Z][a-z]+)", text))
        for first, second in set(re.findall(_TWO_CAPITALISED, text)):
            if first.lower() in words("names") and second.lower() in words("names"):
                tokens.add(name_pair(first, second))
    for compound in compounds:
        tokens.update(_tokens(compound, compound in values))
    for value in (value for value in values if " " in value):
        if token := phrase(value):
            tokens.add(token)
        elif pair := re.fullmatch(r"([A-Z][a-z]+),? ([A-Z][a-z]+)", value):
            tokens.update([name_pair(*pair.groups()), *_word(pair[1], True), *_word(pair[2], True)])
    return tokens


def _contents(result: JsonObject, field_names: set[str]) -> tuple[set[str], set[str], set[str]]:
    """The result's long texts, its short whole values and data keys, and its numeric ids."""
    texts: set[str] = set()
    values: set[str] = set()
    ids: set[str] = set()
    id_keys: dict[str, re.Match[str] | None] = {}
    stack: list[tuple[Json, bool]] = [(result, False)]
    while stack:
        item, is_id = stack.pop()
        if isinstance(item, str):
            if (data := _parsed(item)) is not None:
                stack.append((data, is_id))
            else:
                (values if len(item) <= 2000 else texts).add(item)
        elif isinstance(item, list):
            stack += [(each, is_id) for each in item]
        elif isinstance(item, dict):
            media, text = payload(item)
            stack.append((text, False))
            # In a map from genes to weights every value is a number, and the keys are the data.
            is_map = len(item) > 1 and all(type(each) is float for each in item.values())
            for key, each in item.items():
                if key not in id_keys:
                    id_keys[key] = re.search(_ID_KEY, key)
                    if key not in field_names and not re.fullmatch(_FIELD_NAME, key):
                        stack.append((key, is_id))
                if is_map and key.isalpha() and key not in field_names:
                    texts.add(key)
                if key != "mimeType" and not (media and key == media):
                    # Under "patients", a list holds ids and a single number is a count.
                    holds_ids = id_keys[key] and (key[-1] != "s" or isinstance(each, list | dict))
                    stack.append((each, bool(holds_ids)))
        elif type(item) is int or (type(item) is float and item.is_integer()):
            digits = str(abs(int(item)))
            if len(digits) > 2 and _is_id(digits, 3 if is_id else 5):
                ids.add(digits)
    return texts, values, ids


def _parsed(text: str) -> Json:
    if text[:100].lstrip()[:1] in ("{", "["):
        try:
            # The hook is Python code, which lets other threads run during a long parse.
            return json.loads(text, object_hook=lambda each: each)
        except (ValueError, RecursionError):
            return None
    return None


def _windows(texts: list[str]) -> Iterator[str]:
    text = "\n\n".join(texts)
    start = 0
    while start < len(text):
        # A window ends between lines if it can, and never inside a token.
        gap = re.compile("\n").search(text, start + _WINDOW, start + 2 * _WINDOW)
        gap = gap or re.compile(r"[\s,;|]").search(text, start + _WINDOW)
        end = gap.start() if gap else len(text)
        yield text[start:end]
        start = end


def _is_id(digits: str, least: int) -> bool:
    """Years and round numbers turn up in any call."""
    if digits[0] == "0":
        return len(digits) >= 3 and bool(digits.strip("0"))
    is_round = len(digits.rstrip("0")) <= (1 if least == 3 else 2)
    is_year = len(digits) == 4 and "1900" <= digits < "2100"
    return least <= len(digits) <= MAX_LENGTH and not is_round and not is_year


def _tokens(compound: str, whole: bool) -> Iterator[str]:
    if compound[0].isdigit() and re.fullmatch(DECIMAL, compound):
        if compound.endswith(".0") and _is_id(compound[:-2], 5):
            yield compound[:-2]
        return
    if "r" in compound or "R" in compound or "let" in compound:
        yield from map(micro_rna, re.finditer(MICRO_RNA, compound))
    if compound.isalnum():
        yield from _word(compound, whole)
        return
    parts = re.split("[-_./]", compound)
    plain = [folded(part) for part in parts]
    ordinary = sum(part.islower() and is_common(part) for part in parts)
    for part in parts:
        # A short part of an id (the AR of TCGA-AR-A0TP) means nothing, unlike that of AR-positive.
        if len(part) > 2 or ordinary == len(parts) - 1:
            yield from _word(part, False)
    # The whole id, and each start of it that could name the patient whom a sample came from.
    for count in range(2, min(len(parts), MAX_PARTS) + 1):
        token = "".join(plain[:count])
        if len(token) > MAX_LENGTH or token in words("general terms"):
            continue
        if token.isdigit():
            # Not a range of round numbers or years, such as 50-100.
            is_range = count == 2 and re.fullmatch(_RANGE, compound)
            if count == len(parts) and len(token) >= 5 and not is_range:
                yield token
        elif count == len(parts):
            if not token.isalpha() or (compound.isupper() and not is_common(token)):
                yield token
        elif not token.isalpha() and (count > 2 or _is_id(plain[1], 3)):
            yield token


def _word(word: str, whole: bool) -> Iterator[str]:
    token = folded(word)
    if not 1 < len(token) <= MAX_LENGTH or token in words("general terms"):
        return
    if token.isdigit():
        if _is_id(token, 3 if whole else 4):
            yield token
    elif not token.isalpha():
        # Not a measure or a rank, such as 50mg or 3rd.
        if not re.fullmatch(r"\d{1,4}(?:[a-z]|st|nd|rd|th|[mnuk][glmb]|gy|cm|yo)", word):
            yield token
        if (digits := re.search(r"\d{6,}$", token)) and not token.startswith(("ens", "cg", "rs")):
            yield digits[0]
    elif is_common(token):
        if word.isupper():
            yield token.upper()
        # Harding only looks like a form of "hard", so as a value of its own it is a name.
        is_name = token in words("names") or (whole and token not in words("common"))
        if is_name and not word.islower():
            yield token.title()
        elif word.istitle() and whole and token in words("symbols"):
            yield token.upper()
    elif whole or not word.islower() or 2 < len(word) < 6:
        yield token
