"""The README's conversation, on the packed configuration, stays as quiet as it was."""

import json

from porthole.config.layers import load
from porthole.models.questions import Choice
from porthole.workspace.workspace import Workspace
from tests.calls.people import Model
from tests.support.commands import PORTHOLE
from tests.support.eutils import MockEUtils


async def test_only_the_first_search_is_asked_about():
    config = load()
    with MockEUtils() as ncbi:
        for name in ("mofa", "pubmed"):
            config.servers[name].command = [f"{PORTHOLE}-{name}"]
        config.servers["pubmed"].env = {"NCBI_EUTILS_URL": ncbi.url}
        config.servers["pubmed"].hosts = ["127.0.0.1"]
        async with Workspace(config) as workspace:
            model = Model(workspace, Choice.CONVERSATION)
            await model.calls("mofa", "factor_subtype_association")
            top = await model.calls("mofa", "top_features_for_factor", factor="Factor1")
            assert (
                "ESTROGEN"
                in (await model.calls("mofa", "factor_enrichment", factor="Factor1")).upper()
            )
            for gene in list(json.loads(top)["top_positive"])[:5]:
                await model.calls("pubmed", "search_pubmed", query=f"{gene} breast cancer")
                assert (model.call.state, model.call.assessment.labels) == ("done", ["from:mofa"])
    assert len(model.questions) == 1
