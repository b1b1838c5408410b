"""Runs mofapy2, and keeps its printing, its exits and its naming rules away from the user."""

import io
import math
import re
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import pandas as pd

from porthole_mofa.errors import MofaError
from porthole_mofa.model import Matrix

DATA_OPTIONS = {"scale_views": True, "center_groups": True, "use_float32": True}
MODEL_OPTIONS = dict.fromkeys(["ard_factors", "ard_weights", "spikeslab_weights"], True)
MODEL_OPTIONS["spikeslab_factors"] = False
TRAIN_OPTIONS = {"convergence_mode": "fast"}
TOLERANCE = 0.0005  # percent change of the ELBO, at which that mode stops
REFIT_SHARE = 0.8  # of each group's samples

Progress = Callable[[int, float], None]  # the iteration, and how far the fit is, from 0 to 1


class FitTask(NamedTuple):
    """What to fit. The views are samples x features, and hold every sample of the groups."""

    views: dict[str, pd.DataFrame]
    likelihoods: dict[str, str]
    groups: dict[str, list[str]]
    factors: int
    iterations: int
    seed: int

    def resampled(self, number: int) -> "FitTask":
        """With another seed, and a part of the samples.

        mofapy2 starts from the principal components, so a seed alone gives the same fit again.
        """
        seed = (self.seed + number - 1) % (2**32 - 1) + 1
        random = np.random.default_rng(seed)
        groups = {
            name: random.choice(ids, math.ceil(REFIT_SHARE * len(ids)), replace=False).tolist()
            for name, ids in self.groups.items()
        }
        count = sum(map(len, groups.values()))
        return self._replace(groups=groups, seed=seed, factors=min(self.factors, count - 1))


class _Transcript(io.StringIO):
    def __init__(self, iterations: int, progress: Progress) -> None:
        super().__init__()
        self._iterations, self._progress, self._done = iterations, progress, 0.0

    def write(self, text: str) -> int:
        if found := re.match(r"Iteration (\d+)(?:.*\(([\d.]+)%\))?", text):
            change = max(float(found[2] or 100), TOLERANCE)
            nearness = math.log(100 / change) / math.log(100 / TOLERANCE)
            count = int(found[1])
            self._done = max(self._done, max(nearness, 0) ** 2, count / self._iterations)
            self._progress(count, self._done)
        return super().write(text)


class Fit:
    """One run of mofapy2."""

    def __init__(self, task: FitTask, progress: Progress) -> None:
        self._features = {view: list(table.columns) for view, table in task.views.items()}
        printed = _Transcript(task.iterations, progress)
        try:
            with redirect_stdout(printed), warnings.catch_warnings(action="ignore"):
                self._mofa = _run(task)
        except (SystemExit, AssertionError, ValueError) as error:
            if isinstance(error.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            reason = str(error.__context__ or error) or printed.getvalue().strip().splitlines()[-1]
            raise MofaError(f"mofapy2 could not fit the model: {reason}") from error
        if not self._mofa.model.trained:  # It swallows Ctrl+C, and would save half a model.
            raise KeyboardInterrupt
        self.converged = "Converged!" in printed.getvalue()

    @property
    def weights(self) -> Matrix:
        """The features of every view x the factors, in no order of importance."""
        return np.vstack(self._mofa.model.nodes["W"].getExpectation(), dtype=float)

    def save(self, path: Path) -> None:
        with redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
            self._mofa.save(str(path), save_data=False)
        with h5py.File(path, "r+") as file:
            for view, names in self._features.items():
                file[f"features/{view}"][:] = names


@np.errstate(all="ignore")
def _run(task: FitTask) -> Any:
    from mofapy2.run.entry_point import entry_point

    mofa, views, groups = entry_point(), task.views, task.groups
    mofa.set_data_options(**DATA_OPTIONS)
    mofa.set_data_matrix(
        [[table.loc[ids].to_numpy() for ids in groups.values()] for table in views.values()],
        likelihoods=[task.likelihoods[view] for view in views],
        views_names=list(views),
        groups_names=list(groups),
        samples_names=list(groups.values()),
        # It refuses a name that occurs in two views; `save` puts the real ones back.
        features_names=[[f"{view}/{at}" for at in range(views[view].shape[1])] for view in views],
    )
    mofa.set_model_options(factors=task.factors, **MODEL_OPTIONS)
    mofa.set_train_options(iter=task.iterations, seed=task.seed, **TRAIN_OPTIONS)
    mofa.build()
    mofa.run()
    return mofa


def agreement(weights: Matrix, other: Matrix) -> Matrix:
    """For each factor, |r| with the weights of the factor that it is best paired with."""
    from scipy.optimize import linear_sum_assignment

    count = weights.shape[1]
    with np.errstate(invalid="ignore", divide="ignore"):
        r = np.abs(np.nan_to_num(np.corrcoef(weights.T, other.T)[:count, count:]))
    rows, columns = linear_sum_assignment(r, maximize=True)
    return np.bincount(rows, r[rows, columns], count).astype(float)
