"""The main job on the screen: the real cohort, sealed, and PubMed behind an approval."""

import json

from porthole.config.settings import ServerConfig
from porthole.models.servers import Reach
from tests.support.commands import PORTHOLE
from tests.support.eutils import MockEUtils
from tests.support.messages_api import Reply, use


def first_value(request):
    return json.JSONDecoder().raw_decode(request.results[0])[0]


def research():
    """Each step takes its factor, genes and figures from the result before it."""
    found = {}

    def fetch_genes(request):
        found.update(first_value(request)[0])
        return Reply(
            f"**{found['factor']}** leads.", use("top_features_for_factor", factor=found["factor"])
        )

    def search(request):
        found["gene"] = next(iter(first_value(request)["top_positive"]))
        return Reply(use("search_pubmed", query=f"{found['gene']} breast cancer"))

    def conclude(request):
        return (
            f"## {found['factor']} tracks subtype\n\nIts eta squared is {found['eta_squared']:.2f},"
            f" and its top gene is `{found['gene']}`. About 7315 papers discuss it."
        )

    return found, [Reply(use("factor_subtype_association")), fetch_genes, search, conclude]


async def test_claude_finds_the_factor_and_its_genes_and_waits_before_pubmed(lab, api):
    found, steps = research()
    api.script(*steps)
    with MockEUtils() as ncbi:
        mofa = ServerConfig("mofa", [f"{PORTHOLE}-mofa"], network=Reach.SEALED, private=True)
        pubmed = ServerConfig(
            "pubmed",
            [f"{PORTHOLE}-pubmed"],
            env={"NCBI_EUTILS_URL": ncbi.url},
            network=Reach.WATCHED,
            hosts=["127.0.0.1"],
            inspect=True,
        )
        async with lab.open(mofa, pubmed, size=(160, 45)) as user:
            await user.ask("Which factor tracks subtype, and what is known of its genes?")
            await user.is_asked("pubmed › search_pubmed", "from:mofa")
            await user.sees(f"{found['gene']} breast cancer")
            assert found["eta_squared"] >= 0.85
            assert ncbi.requests == []
            await user.press("ctrl+y")
            await user.idle()
            await user.sees(f"{found['factor']} tracks subtype", "7315†", "contacted 127.0.0.1")
            assert user.text.count("■ stayed · result ? went to 127.0.0.1") == 2
            assert f"is {found['eta_squared']:.2f}, and" in user.text
            assert ncbi.requests[0].params["term"] == f"{found['gene']} breast cancer"
            assert "9000000" in api.requests[-1].results[0]
