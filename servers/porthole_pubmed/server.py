"""The two PubMed tools."""

import re
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

from porthole_pubmed.eutils import EUtilities, PubMedError
from porthole_pubmed.records import Article, Citation, SearchResult, read_articles, search_warnings

MOST_RESULTS = 200
LONGEST_QUERY = 20_000
_READS_THE_WEB = ToolAnnotations(read_only_hint=True, idempotent_hint=True, open_world_hint=True)
_PMID = re.compile(
    r"(?:pmid:?\s*|(?:https?://)?pubmed\.ncbi\.nlm\.nih\.gov/)?0*([1-9][0-9]{0,9})/?", re.IGNORECASE
)

_SYNTAX = "Words, or PubMed syntax such as: ESR1[tiab] AND review[pt] AND 2020:2024[dp]"
_ID = "A PubMed id, as search_pubmed gives it"
Query = Annotated[str, Field(description=_SYNTAX, min_length=1, max_length=LONGEST_QUERY)]
ResultCount = Annotated[int, Field(description="How many articles to list", ge=1, le=MOST_RESULTS)]
Pmid = Annotated[str, Field(description=_ID, coerce_numbers_to_str=True)]


def build_server(eutils: EUtilities) -> MCPServer:
    server = MCPServer(
        "pubmed",
        title="PubMed",
        instructions="Searches PubMed. Every argument is sent to NCBI: put no private data in it.",
        log_level=None,
    )

    async def fetch(pmids: list[str]) -> dict[str, Article]:
        return read_articles(await eutils.request("efetch", id=",".join(pmids))) if pmids else {}

    @server.tool(title="Search PubMed", annotations=_READS_THE_WEB)
    async def search_pubmed(query: Query, max_results: ResultCount = 10) -> SearchResult:
        """Search PubMed and list the best matches. The query is sent to NCBI."""
        if not (term := query.strip()):
            raise PubMedError("The query is empty.")
        most = str(max_results)
        reply = await eutils.request("esearch", term=term, retmax=most, sort="relevance")
        total = reply.findtext("Count", "").strip()
        if not total.isdecimal():
            raise PubMedError("PubMed's reply has no count of matches. Try again.")
        pmids = [(item.text or "").strip() for item in reply.findall("IdList/Id")][:max_results]
        articles = await fetch(pmids)
        missing = [f"PubMed gave no record for PMID {id_}" for id_ in pmids if id_ not in articles]
        return SearchResult(
            total=int(total),
            articles=[Citation(**dict(articles[pmid])) for pmid in pmids if pmid in articles],
            query_translation=reply.findtext("QueryTranslation", ""),
            warnings=search_warnings(reply) + missing,
        )

    @server.tool(title="Get an abstract", annotations=_READS_THE_WEB)
    async def get_article_abstract(pmid: Pmid) -> Article:
        """Get one PubMed article's abstract, authors and subject terms. The id is sent to NCBI."""
        if not (match := _PMID.fullmatch(pmid.strip())):
            raise PubMedError(
                "A PMID is one number, such as 27797938. "
                "To find the PMID for a DOI or a PMC id, give that to search_pubmed."
            )
        if article := (await fetch([match[1]])).get(match[1]):
            return article
        raise PubMedError(f"PubMed has no article with PMID {match[1]}.")

    return server
