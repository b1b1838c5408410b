"""What the tools return, and how it is read from PubMed's XML."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

from pydantic import BaseModel, Field

AUTHORS_IN_A_CITATION = 3
_MATHML = "{http://www.w3.org/1998/Math/MathML}"
_MONTH_NAMES = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"
_MONTHS = {str(number): name for number, name in enumerate(_MONTH_NAMES.split(), start=1)}
_WARNINGS = {
    "PhraseNotFound": "Not found: ",
    "QuotedPhraseNotFound": "Not found: ",
    "FieldNotFound": "Unknown field: ",
    "PhraseIgnored": "Ignored: ",
}


class Citation(BaseModel):
    """An article as a list of results shows it."""

    pmid: str
    title: str
    authors: str = Field(description="The first three, then 'et al.'")
    journal: str = Field(description="The journal, or the book that holds a chapter")
    date: str = Field(description="As exact as the publisher gave it, such as '2017 Jun'")
    doi: str | None
    retracted: bool = Field(description="Whether PubMed marks the article as retracted")
    url: str


class Article(Citation):
    """An article with its abstract."""

    abstract: str | None = Field(description="Null when PubMed has no abstract for the article")
    all_authors: list[str]
    pmcid: str | None = Field(description="The id of the full text in PubMed Central")
    publication_types: list[str]
    keywords: list[str]
    mesh_terms: list[str]


class SearchResult(BaseModel):
    """The best matches for a query."""

    total: int = Field(description="How many articles match, listed here or not")
    articles: list[Citation] = Field(description="Best match first")
    query_translation: str = Field(description="The query as PubMed understood it")
    warnings: list[str] = Field(description="Such as terms that PubMed left out of the search")


def search_warnings(root: Element) -> list[str]:
    """ESearch's remarks on a query. Its ErrorList holds unknown terms, and is no failure."""
    remarks = root.findall("ErrorList/*") + root.findall("WarningList/*")
    return [_WARNINGS.get(remark.tag, "") + text_of(remark) for remark in remarks]


def read_articles(root: Element) -> dict[str, Article]:
    """The journal articles and book chapters of an EFetch reply, by PMID."""
    records = root.findall("PubmedArticle") + root.findall("PubmedBookArticle")
    return {article.pmid: article for article in map(_read_article, records)}


def _read_article(record: Element) -> Article:
    # Paths are anchored, since references and comments hold other papers' ids and titles.
    def first(*paths: str) -> str:
        return next((text for path in paths for text in _texts(record.findall(path))), "")

    def article_id(kind: str) -> str:
        return first(f"*/ArticleIdList/ArticleId[@IdType='{kind}']")

    body = "MedlineCitation/Article" if record.tag == "PubmedArticle" else "BookDocument"
    pmid = first("*/PMID")
    book = f"{body}/Book/BookTitle"
    title = first(f"{body}/ArticleTitle", f"{body}/VernacularTitle", book)
    authors = _authors(record, body) or _authors(record, f"{body}/Book")
    more = ["et al."] if len(authors) > AUTHORS_IN_A_CITATION else []
    types = _texts(record.findall(f"{body}//PublicationType"))
    retraction = record.find("*/CommentsCorrectionsList/*[@RefType='RetractionIn']")
    parts = record.findall(f"{body}/Abstract/AbstractText")
    parts = parts or record.findall("*/OtherAbstract[1]/AbstractText")
    return Article(
        pmid=pmid,
        title=title,
        authors=", ".join(authors[:AUTHORS_IN_A_CITATION] + more),
        journal=first(f"{body}/Journal/Title", book),
        date=_date(record.findall(f"{body}//PubDate/*")),
        doi=article_id("doi") or first(f"{body}/ELocationID[@EIdType='doi']") or None,
        retracted="Retracted Publication" in types or retraction is not None,
        url=f"https://pubmed.ncbi.nlm.nih.gov/{pmid}/",
        abstract=_abstract(parts) or None,
        all_authors=authors,
        pmcid=article_id("pmc") or None,
        publication_types=types,
        keywords=_texts(record.findall("*/KeywordList/Keyword")),
        mesh_terms=_texts(record.findall("*/MeshHeadingList/MeshHeading/DescriptorName")),
    )


def _authors(record: Element, path: str) -> list[str]:
    lists = (own for own in record.findall(f"{path}/AuthorList") if own.get("Type") != "editors")
    # A misspelt name stays in the record beside its correction.
    authors = (author for own in lists for author in own if author.get("ValidYN") != "N")
    tags = "LastName", "Initials", "Suffix", "CollectiveName"
    return [" ".join(text for tag in tags for text in _texts(own.findall(tag))) for own in authors]


def _date(parts: list[Element]) -> str:
    words = ((part.tag, text_of(part).lstrip("0")) for part in parts)
    return " ".join(_MONTHS.get(word, word) if tag == "Month" else word for tag, word in words)


def _abstract(parts: list[Element]) -> str:
    paragraphs = []
    for part in parts:
        label = part.get("Label", "")
        if text := text_of(part):
            paragraphs.append(text if label in ("", "UNLABELLED") else f"{label}: {text}")
    return "\n\n".join(paragraphs)


def _texts(elements: Iterable[Element]) -> list[str]:
    return [text for text in map(text_of, elements) if text]


def text_of(element: Element) -> str:
    """All the text inside an element, on one line."""
    return " ".join(_flatten(element).split())


def _flatten(element: Element) -> str:
    # Dropping the markup alone would turn 10<sup>5</sup> into 105, and a half into 12.
    if element.tag.startswith(_MATHML):
        return _flatten_math(element)
    text = (element.text or "") + "".join(_flatten(part) + (part.tail or "") for part in element)
    return f"^{_grouped(text)}" if element.tag == "sup" and text.strip() else text


def _flatten_math(element: Element) -> str:
    parts = [_flatten_math(part) for part in element]
    match element.tag.removeprefix(_MATHML), parts:
        case "msup", [base, power]:
            return f"{base}^{_grouped(power)}"
        case "msubsup", [base, index, power]:
            return f"{base}{index}^{_grouped(power)}"
        case "mfrac", [above, below]:
            return f"{_grouped(above)}/{_grouped(below)}"
        case "msqrt", _:
            return f"√{_grouped(''.join(parts))}"
        case "annotation" | "annotation-xml", _:
            return ""
    return (element.text or "").strip() + "".join(parts)


def _grouped(text: str) -> str:
    return text if len(text) == 1 else f"({text})"
