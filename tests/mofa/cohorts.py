"""Small simulated cohorts and model files, and the real server behind the real SDK client."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from porthole_mofa.commands.fit import fit
from porthole_mofa.loader import load_cohort
from porthole_mofa.sources import Choices, Tables
from porthole_mofa.survival import hazards

COMMAND = str(Path(sys.executable).with_name("porthole-mofa"))


class Served:
    """A blocking face on the SDK client, so that many tests can share one warm server."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def request(self, method, *arguments):
        return self.portal.call(getattr(self.client, method), *arguments)

    def call(self, tool, **arguments):
        result = self.request("call_tool", tool, arguments)
        assert not result.is_error, result.content[0].text
        if result.content[0].type == "image":
            return result.content[0]
        (block,) = result.content
        answer = json.loads(block.text, parse_constant=_refuse)
        assert result.structured_content in (answer, {"result": answer})
        return answer

    def error(self, tool, **arguments):
        result = self.request("call_tool", tool, arguments)
        assert result.is_error
        return result.content[0].text

    def every_tool(self, **values):
        """The name and the arguments of each tool that `values` has enough for."""
        return {
            tool.name: {name: values[name] for name in tool.input_schema.get("required", [])}
            for tool in self.request("list_tools").tools
            if values.keys() >= set(tool.input_schema.get("required", []))
        }


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@contextmanager
def serve(*arguments, command=COMMAND):
    client = Client(StdioServerParameters(command=command, args=list(map(str, arguments))))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield Served(portal, client)


def assert_holds(answer, expected, within=0.00101):
    """Every expected key is there, and every number is close. Notes may be worded otherwise."""
    if isinstance(expected, dict):
        for key in expected.keys() - {"notes"}:
            assert_holds(answer[key], expected[key], within)
    elif isinstance(expected, list):
        for found, value in zip(answer, expected, strict=True):
            assert_holds(found, value, within)
    else:
        assert answer == pytest.approx(expected, abs=within)


def factor_survival(cohort, time, event, adjust, value=None, together=()):
    return hazards(cohort, cohort.endpoint(time, event, value), adjust, together)[0]


def run(*arguments):
    command = [COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def simulate(samples=80, features=30):
    """Metadata and two views. One hidden factor follows `arm`, and another follows `dose`."""
    random = np.random.default_rng(1)
    ids = pd.Index([f"PT-{at:04}" for at in range(samples)], name="sample")
    arm = np.resize(["control", "treated"], samples)
    hidden = random.normal(size=(samples, 2)) * [0.4, 1]
    hidden[:, 0] += np.where(arm == "treated", 2, -2)
    dose = (50 + 10 * hidden[:, 1] + random.normal(size=samples)).round(1)
    metadata = pd.DataFrame({"arm": arm, "dose": dose}, ids)

    def view(prefix):
        signal = hidden @ random.normal(size=(2, features))
        values = signal + random.normal(scale=0.5, size=signal.shape)
        return pd.DataFrame(values.round(2), ids, [f"{prefix}{at}" for at in range(features)])

    return metadata, {"protein": view("p"), "lipid": view("l")}


def save(folder, metadata, views):
    """Write the tables, and return the options that name them."""
    metadata.to_csv(folder / "samples.csv")
    options = ["--metadata", folder / "samples.csv", "--label", "arm"]
    for name, table in views.items():
        table.to_csv(folder / f"{name}.csv")
        options += ["--view", f"{name}={folder / name}.csv"]
    return options


def fit_cohort(folder, metadata, views, label="arm", **choices):
    """Fit once, in this process, and open the folder that it wrote."""
    save(folder, metadata, views)
    tables = Tables({view: folder / f"{view}.csv" for view in views}, folder / "samples.csv", label)
    fit(tables, Choices(**{"seeds": 1, "iterations": 200} | choices), folder / "out")
    return load_cohort(folder / "out", Tables())


def write_model(path, features, r2, samples=12, metadata=None, with_data=False):
    """A file as mofapy2 writes it. `r2` is views x factors. Weights rise with both axes."""
    r2 = np.array(r2, dtype=float)
    scores = np.random.default_rng(2).normal(size=(r2.shape[1], samples))
    with h5py.File(path, "w") as file:
        file["views/views"], file["groups/groups"] = list(features), ["all"]
        file["samples/all"] = [f"PT-{at:04}" for at in range(samples)]
        file["expectations/Z/all"] = scores
        file["variance_explained/r2_per_factor/all"] = r2
        for view, names in features.items():
            weights = np.add.outer(np.arange(r2.shape[1]), np.arange(len(names))) + 1.0
            file[f"features/{view}"] = np.array([name.encode() for name in names], dtype="S50")
            file[f"expectations/W/{view}"] = weights
            if with_data:
                file[f"data/{view}/all"] = scores.T @ weights
        for column, values in (metadata or {}).items():
            file[f"samples_metadata/all/{column}"] = values
    return path


def planted(path, scores, metadata=None, weights=None, data=None, groups=None, **options):
    """The cohort of a model file with these factor values, in the layout of MOFA2's first years.

    It lists no views or groups, and stores no R2. `weights` has a row for each named feature.
    """
    weights = pd.DataFrame(np.ones((1, scores.shape[1])), ["a"]) if weights is None else weights
    groups = np.array(["all"] * len(scores) if groups is None else groups)
    with h5py.File(path, "w") as file:
        file["features/rna"], file["expectations/W/rna"] = list(weights.index), weights.T.to_numpy()
        for group in np.unique(groups).tolist():
            rows = np.flatnonzero(groups == group)
            file[f"samples/{group}"] = [f"PT-{at:04}" for at in rows]
            file[f"expectations/Z/{group}"] = scores[rows].T
            if data is not None:
                file[f"data/rna/{group}"] = data[rows]
            for column, values in (metadata or {}).items():
                file[f"samples_metadata/{group}/{column}"] = np.asarray(values)[rows].tolist()
    return load_cohort(path, Tables(**options))
