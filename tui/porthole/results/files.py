"""The files behind a result: which language its text is in, and the pictures that it names."""

import os
import re
from itertools import islice
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from porthole.models.plain import JsonObject
from porthole.results.content import Media, mime_of

# Only the start of a text is looked at.
_START = 4_000
_HUNK = re.compile(r"^@@ -\d+(,\d+)? \+\d+(,\d+)? @@", re.MULTILINE)
# A heading that stands alone, a table's rule or a fence. Or else two of the weaker signs.
_SURE_MARKDOWN = re.compile(
    r"\A\s*#{1,3} \S.*\n\n|^\|? ?:?-{3,}:? ?\||^```|^#{2,4} \S", re.MULTILINE
)
_MARKDOWN = (
    r"(?m)^# \S",
    r"\*\*\w[^*\n]{0,200}\*\*",
    r"\]\(\w",
    r"(?m)^ *[-*] \S",
    r"`\w\S{0,80}`",
)
_NAMES_A_FILE = re.compile(r"path|file|ur[il]|revision", re.IGNORECASE)
# Servers turn these into other text, so the name says nothing of the result.
_DOCUMENTS = {"", ".txt", ".log", ".csv", ".pdf", ".docx", ".xlsx", ".pptx", ".epub", ".ipynb"}
_PICTURE = re.compile(r"\.(png|jpe?g|gif|webp|bmp|tiff?)\b", re.IGNORECASE)
_MOST_PICTURES, _LARGEST_PICTURE = 10, 50_000_000


def language_of(blocks: list[JsonObject], arguments: JsonObject) -> str:
    """`diff`, `markdown`, the name of the source file that a text is from, or nothing."""
    block = next((each for each in blocks if isinstance(each.get("text"), str)), {"text": ""})
    start = block["text"][:_START]
    if _HUNK.search(start):
        return "diff"
    given = [value for key, value in arguments.items() if _NAMES_A_FILE.search(key)]
    names = (name for name in (block.get("uri"), *given) if isinstance(name, str))
    files = (PurePosixPath(re.sub(r"^\w+://[^/]*|[?#].*", "", name[:2000])) for name in names)
    file = next((each for each in files if each.suffix), PurePosixPath())
    suffix = file.suffix.lower()
    if suffix in (".md", ".markdown") or mime_of(block) == "text/markdown":
        return "markdown"
    is_converted = suffix in (".html", ".htm", ".xml") and not start.lstrip().startswith("<")
    if suffix not in _DOCUMENTS and not is_converted:
        return file.name if "\n" in start.strip() else ""
    signs = sum(bool(re.search(sign, start)) for sign in _MARKDOWN)
    return "markdown" if signs > 1 or _SURE_MARKDOWN.search(start) else ""


def pictures_named(text: str, folder: Path) -> list[Path]:
    """The picture files that exist and that a text names. A name may have spaces in it."""
    found: dict[Path, None] = {}
    for suffix in islice(_PICTURE.finditer(text), _MOST_PICTURES):
        before = re.split(r'["\n]', text[max(suffix.start() - 300, 0) : suffix.end()])[-1]
        if "file://" in before:
            before = unquote(before.rpartition("file://")[2])
        starts = [0, *(gap.end() for gap in re.finditer(r"[\s'`(<=:,\[]", before))]
        paths = (
            folder / re.sub("^~(?=/)", lambda _: str(Path.home()), before[at:]) for at in starts
        )
        # Unlike `Path.is_file`, this raises for no name, however odd.
        if path := next(filter(os.path.isfile, paths), None):
            found[path] = None
    return list(found)


def read_picture(path: Path) -> Media | None:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_PICTURE + 1)
    except OSError:
        return None
    suffix = path.suffix.lower()
    return Media(f"image/{suffix[1:]}", data, suffix) if len(data) <= _LARGEST_PICTURE else None
