"""Cox models with Efron's ties, and the log-rank test, both within strata.

statsmodels takes a second to import and loops over times in Python, and its whole Newton steps
end in NaN for a rare, grave group such as stage IV. lifelines would hold pandas back.
"""

import math

import numpy as np

from porthole_mofa.model import Codes, Matrix

MOST_STEPS = 60


def normal_p(z: Matrix) -> Matrix:
    """Two-sided."""
    return np.array([math.erfc(abs(value) / math.sqrt(2)) for value in z])


class RiskSets:
    """Patients sorted by stratum and latest first, so that those at risk at a time are one run."""

    def __init__(self, times: Matrix, events: Matrix, strata: Codes) -> None:
        self._order = np.lexsort((-times, strata))
        times, strata = times[self._order], strata[self._order]
        self._is_event = happened = events[self._order] == 1
        ties = np.cumsum(np.append(False, (np.diff(times) != 0) | (np.diff(strata) != 0)))
        # For each event: where its stratum starts, and where those with its time start and end.
        self._start = np.searchsorted(strata, strata[happened])
        self._tie, self._end = (np.searchsorted(ties, ties[happened], s) for s in ("left", "right"))
        earlier = np.append(0, np.cumsum(happened))
        self._tied = earlier[self._end] - earlier[self._tie]
        self._share = (np.arange(happened.sum()) - earlier[self._tie]) / self._tied
        self._times = times[happened]

    def _sums(self, values: Matrix, start: Codes) -> Matrix:
        running = np.vstack([np.zeros(values.shape[1]), np.cumsum(values, axis=0)])
        return np.asarray(running[self._end] - running[start])

    def _spread(self, values: Matrix, start: Codes) -> Matrix:
        """For each patient, the sum of the values of the events whose run they are in."""
        opened, closed = (
            np.bincount(at, values, len(self._order) + 1) for at in (start, self._end)
        )
        return np.cumsum(opened - closed, dtype=float)[:-1]

    def _likelihood(self, terms: Matrix, slopes: Matrix) -> tuple[float, Matrix, Matrix]:
        """The log of the partial likelihood, Schoenfeld's residuals, and the information."""
        risk, happened = np.exp(terms @ slopes), self._is_event
        weighted = np.column_stack([risk, terms * risk[:, None]])
        sums = self._sums(weighted, self._start)
        sums -= self._share[:, None] * self._sums(weighted * happened[:, None], self._tie)
        total, means = sums[:, 0], sums[:, 1:] / sums[:, :1]
        exposure = self._spread(1 / total, self._start)
        exposure -= happened * self._spread(self._share / total, self._tie)
        information = (terms.T * risk * exposure) @ terms - means.T @ means
        return float(np.log(risk[happened] / total).sum()), terms[happened] - means, information

    def cox(self, terms: Matrix) -> Matrix:
        """For each term of unit variance: the log hazard ratio, its standard error, and a z score
        for its change over time (Grambsch and Therneau). NaN where there is no finite estimate."""
        terms, slopes = terms[self._order], np.zeros(terms.shape[1])
        value, residuals, information = self._likelihood(terms, slopes)
        for _ in range(MOST_STEPS):
            variance, score = np.linalg.inv(information), residuals.sum(axis=0)
            step = np.nan_to_num(variance @ score, posinf=0, neginf=0)
            if 0 <= score @ step < 1e-8:
                break
            while not value - 1e-9 <= (tried := self._likelihood(terms, slopes + step))[0] < 0:
                if np.abs(step := step / 2).max() < 1e-9:
                    raise np.linalg.LinAlgError
            slopes, (value, residuals, information) = slopes + step, tried
        else:
            raise np.linalg.LinAlgError
        errors, ordered = np.sqrt(np.diag(variance)), np.sort(self._times)
        ranks = np.mean([np.searchsorted(ordered, self._times, s) for s in ("left", "right")], 0)
        ranks -= ranks.mean()
        drift = ranks @ residuals @ variance / (errors * np.sqrt(np.mean(ranks**2)))
        # A term that orders the events perfectly, or repeats another, runs off to infinity.
        is_finite = (np.abs(slopes) < 10) & (errors < 10)
        return np.where(is_finite, [slopes, errors, drift], np.nan).T

    def log_rank_p(self, is_member: Matrix) -> float:
        members, at_risk = is_member[self._order], self._end - self._start
        expected = self._sums(members[:, None], self._start)[:, 0] / at_risk
        variance = expected * (1 - expected) * (at_risk - self._tied) / np.maximum(at_risk - 1, 1)
        excess = members[self._is_event].sum() - expected.sum()
        return math.erfc(abs(excess) / math.sqrt(2 * variance.sum() or math.inf))
