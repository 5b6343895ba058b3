"""Estimates with 95% intervals over queries. Missing values are left out, and `n` counts the rest."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special  # scipy.stats has the same distributions, but takes a second to import

TAIL = 0.025
RESAMPLES = 1000
FEWEST_TO_RESAMPLE = 5
FEWEST_FOR_MEDIAN = 6  # with fewer values, no two of them bound a 95% interval


class Estimate(NamedTuple):
    """A value, its 95% interval, and how many queries stand behind it."""

    value: float
    low: float
    high: float
    n: int

    @classmethod
    def of(cls, row: Any) -> "Estimate":
        """From a table's row that has these four columns."""
        return cls(row.value, row.low, row.high, row.n)


NOTHING = Estimate(np.nan, np.nan, np.nan, 0)


def mean(values: ArrayLike, bounds: tuple[float, float] = (-np.inf, np.inf)) -> Estimate:
    """The mean, with Student's t interval cut to the values that are possible."""
    data = _present(values)
    if len(data) < 2:
        return Estimate(float(data[0]), np.nan, np.nan, 1) if len(data) else NOTHING
    centre, half = data.mean(), special.stdtrit(len(data) - 1, 1 - TAIL) * data.std(ddof=1) / np.sqrt(len(data))
    return Estimate(
        float(centre), float(max(centre - half, bounds[0])), float(min(centre + half, bounds[1])), len(data)
    )


def rate(flags: ArrayLike) -> Estimate:
    """The share that is true, with the exact (Clopper-Pearson) interval, which stays honest at 0 and at 1."""
    data = _present(flags)
    n, hits = len(data), data.sum()
    if not n:
        return NOTHING
    low = special.betaincinv(hits, n - hits + 1, TAIL) if hits else 0.0
    high = special.betaincinv(hits + 1, n - hits, 1 - TAIL) if hits < n else 1.0
    return Estimate(float(hits / n), float(low), float(high), n)


def median(values: ArrayLike) -> Estimate:
    """The median, with the interval between two order statistics. Fewer than six values give none."""
    data = np.sort(_present(values))
    n = len(data)
    if not n:
        return NOTHING
    outside = int((special.bdtr(np.arange(n // 2 + 1), n, 0.5) <= TAIL).sum())
    low, high = (data[outside - 1], data[n - outside]) if outside else (np.nan, np.nan)
    return Estimate(float(np.median(data)), float(low), float(high), n)


def difference(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The mean of one group of queries less the mean of another."""
    return resampled(lambda a, b: a.mean() - b.mean(), _present(first), _present(second))


def resampled(statistic: Callable[..., Any], *samples: NDArray[Any]) -> Estimate:
    """Any statistic of one or more independent samples, whose rows are queries, with a percentile interval."""
    n = min(map(len, samples))
    return from_draws(statistic(*samples), draws(statistic, *samples), n) if n else NOTHING


def resampled_together(statistics: Callable[..., Sequence[float]], rows: NDArray[Any], count: int) -> list[Estimate]:
    """Like `resampled`, for `count` statistics of one sample that share their work."""
    if not len(rows):
        return [NOTHING] * count
    each = zip(statistics(rows), draws(statistics, rows).T, strict=True)
    return [from_draws(value, drawn, len(rows)) for value, drawn in each]


def draws(statistic: Callable[..., Any], *samples: NDArray[Any]) -> NDArray[np.float64]:
    """The statistic on seeded resamples of the queries."""
    pick = np.random.default_rng(0).integers
    resamples = ([rows.take(pick(len(rows), size=len(rows)), axis=0) for rows in samples] for _ in range(RESAMPLES))
    return np.array([statistic(*resample) for resample in resamples], dtype=float)


def from_draws(value: float, drawn: NDArray[np.float64], n: int) -> Estimate:
    low, high = (
        np.quantile(drawn, [TAIL, 1 - TAIL], method="inverted_cdf") if n >= FEWEST_TO_RESAMPLE else (np.nan, np.nan)
    )
    return Estimate(float(value), float(low), float(high), n)


def _present(values: ArrayLike) -> NDArray[np.float64]:
    data = np.asarray(values, dtype=float)
    return data[~np.isnan(data)]
