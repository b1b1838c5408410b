"""Runs mofapy2, and keeps its printing, its exits and its naming rules away from the user."""

import io
import re
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from porthole_mofa.errors import MofaError

DATA_OPTIONS = {"scale_views": True, "center_groups": True, "use_float32": True}
MODEL_OPTIONS = {
    "ard_factors": True,
    "ard_weights": True,
    "spikeslab_weights": True,
    "spikeslab_factors": False,
}
TRAIN_OPTIONS = {"convergence_mode": "fast"}


class _Transcript(io.StringIO):
    def __init__(self, on_iteration: Callable[[int], None]) -> None:
        super().__init__()
        self._on_iteration = on_iteration

    def write(self, text: str) -> int:
        if found := re.match(r"Iteration (\d+)", text):
            self._on_iteration(int(found[1]))
        return super().write(text)


class Training:
    """A fit of samples x features tables that share one index."""

    def __init__(
        self,
        views: dict[str, pd.DataFrame],
        factors: int,
        iterations: int,
        seed: int,
        on_iteration: Callable[[int], None],
    ) -> None:
        from mofapy2.run.entry_point import entry_point

        self._features = {view: list(table.columns) for view, table in views.items()}
        transcript = _Transcript(on_iteration)
        try:
            with redirect_stdout(transcript), np.errstate(divide="ignore", invalid="ignore"):
                self._mofa: Any = entry_point()
                self._mofa.set_data_options(**DATA_OPTIONS)
                self._mofa.set_data_matrix(
                    [[table.to_numpy()] for table in views.values()],
                    likelihoods=["gaussian"] * len(views),
                    views_names=list(views),
                    groups_names=["train"],
                    samples_names=[list(next(iter(views.values())).index)],
                    # It refuses a name that occurs in two views; `save` puts the real ones back.
                    features_names=[
                        [f"{view}/{at}" for at in range(len(names))]
                        for view, names in self._features.items()
                    ],
                )
                self._mofa.set_model_options(factors=factors, **MODEL_OPTIONS)
                self._mofa.set_train_options(iter=iterations, seed=seed, **TRAIN_OPTIONS)
                self._mofa.build()
                self._mofa.run()
        except (SystemExit, AssertionError, ValueError) as error:
            if isinstance(error.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            reason = (
                str(error.__context__ or error) or transcript.getvalue().strip().splitlines()[-1]
            )
            raise MofaError(f"mofapy2 could not fit the model: {reason}") from error
        if not self._mofa.model.trained:  # It swallows Ctrl+C, and would save half a model.
            raise KeyboardInterrupt
        self.converged = "Converged!" in transcript.getvalue()

    def save(self, path: Path) -> None:
        with redirect_stdout(io.StringIO()):
            self._mofa.save(str(path), save_data=False)
        with h5py.File(path, "r+") as file:
            for view, names in self._features.items():
                file[f"features/{view}"][:] = names
