"""Intervals and tests for success rates. Outcomes are arrays of seeds × episodes, in {0, 1}."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

ALPHA = 0.05
_POWER = 0.8

Interval = tuple[float, float]


def clopper_pearson(successes: int, episodes: int) -> Interval:
    failures = episodes - successes
    low = special.betaincinv(successes, failures + 1, ALPHA / 2) if successes else 0.0
    high = special.betaincinv(successes + 1, failures, 1 - ALPHA / 2) if failures else 1.0
    return float(low), float(high)


def bonett_price(gained: int, lost: int, pairs: int) -> Interval:
    """For a paired difference, from the pairs that B alone and A alone solved."""
    up, down = (gained + 1) / (pairs + 2), (lost + 1) / (pairs + 2)
    half = special.ndtri(1 - ALPHA / 2) * math.sqrt((up + down - (up - down) ** 2) / (pairs + 2))
    return max(float(up - down - half), -1.0), min(float(up - down + half), 1.0)


def mcnemar(gained: int, lost: int) -> float:
    """The exact two-sided p-value."""
    return min(2 * float(special.bdtr(min(gained, lost), gained + lost, 0.5)), 1.0)


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0).tolist()


@dataclass(frozen=True)
class _Crossed:
    """The variance of a grand mean under crossed random effects of seed and episode."""

    seeds: int
    episodes: int
    by_seed: float
    """What more seeds would shrink: the variance of the seeds' means, over their number."""
    by_episode: float
    """What more seeds would leave: the episodes' own variance, over their number."""
    noise: float
    """The part of `by_seed` that more episodes would shrink too."""

    @classmethod
    def of(cls, values: np.ndarray) -> "_Crossed":
        seeds, episodes = values.shape
        by_seed = values.mean(axis=1).var(ddof=1) / seeds
        if episodes == 1:
            return cls(seeds, 2, by_seed, 0.0, 0.0)
        residuals = values - values.mean(axis=0) - values.mean(axis=1)[:, None] + values.mean()
        noise = (residuals**2).sum() / ((seeds - 1) * (episodes - 1)) / values.size
        by_episode = max(values.mean(axis=0).var(ddof=1) / episodes - noise, 0.0)
        return cls(seeds, episodes, by_seed, by_episode, noise)

    def half_width(self, alpha: float, seeds: int | None = None) -> float:
        """Banerjee's form: each part keeps its own degrees of freedom.

        Pooling them (Satterthwaite) trusts three seeds too much when they agree by chance.
        """
        seeds = seeds or self.seeds
        t_seed, t_episode = special.stdtrit([seeds - 1, self.episodes - 1], alpha / 2)
        return math.sqrt(
            t_seed**2 * self.by_seed * self.seeds / seeds + t_episode**2 * self.by_episode
        )

    def widen(self, interval: Interval, mean: float, lowest: float) -> Interval:
        """Never narrower than the pooled interval, which holds where seeds show no spread."""
        half = self.half_width(ALPHA)
        return max(min(interval[0], mean - half), lowest), min(max(interval[1], mean + half), 1.0)

    def p_value(self, mean: float) -> float:
        """The level at which the interval reaches zero."""
        low, high = -30.0, 0.0
        for _ in range(40):
            middle = (low + high) / 2
            reaches = self.half_width(math.exp(middle)) >= abs(mean)
            low, high = (middle, high) if reaches else (low, middle)
        return math.exp(high)


def rate_interval(outcomes: ArrayLike) -> Interval:
    values = np.atleast_2d(np.asarray(outcomes, float))
    pooled = clopper_pearson(int(values.sum()), values.size)
    if len(values) == 1:
        return pooled
    return _Crossed.of(values).widen(pooled, float(values.mean()), 0.0)


def mean_interval(values: np.ndarray) -> Interval | None:
    """For the mean of any seeds × episodes: Student's, and crossed if there are several seeds."""
    if values.size < 2:
        return None
    half = (
        -special.stdtrit(values.size - 1, ALPHA / 2) * values.std(ddof=1) / math.sqrt(values.size)
    )
    if len(values) > 1:
        half = max(half, _Crossed.of(values).half_width(ALPHA))
    return float(values.mean() - half), float(values.mean() + half)


@dataclass(frozen=True)
class Difference:
    difference: float
    ci95: Interval
    p_value: float
    pairs: int


def paired_difference(a: ArrayLike, b: ArrayLike) -> Difference:
    """B minus A. With several seeds, the interval and the test cover seeds and episodes."""
    values = _differences(a, b)
    gained, lost, mean = int((values > 0).sum()), int((values < 0).sum()), float(values.mean())
    interval, p_value = bonett_price(gained, lost, values.size), mcnemar(gained, lost)
    if len(values) > 1:
        crossed = _Crossed.of(values)
        interval, p_value = crossed.widen(interval, mean, -1.0), max(p_value, crossed.p_value(mean))
    return Difference(mean, interval, p_value, values.size)


def verdict(difference: float, p_value: float) -> str:
    return "not resolved" if p_value >= ALPHA else "better" if difference > 0 else "worse"


def needed(a: ArrayLike, b: ArrayLike, alpha: float = ALPHA) -> dict[str, int]:
    """The `episodes` in all, or the `seeds` where they dominate, that would resolve the observed
    difference four times out of five. Empty where none was observed."""
    values = _differences(a, b)
    seeds, episodes = values.shape
    if (mean := abs(float(values.mean()))) < 1e-12:
        return {}
    z = -special.ndtri(alpha / 2)
    target = mean * z / (z + special.ndtri(_POWER))  # The half width that gives this power.
    if seeds == 1:
        # The exact test needs at least this many pairs that differ, all in one direction.
        fewest = math.log2(2 / alpha) / mean
        count = max(z**2 * values.var() / target**2, fewest, episodes + 1)
        return {"episodes": math.ceil(count)}
    crossed = _Crossed.of(values)
    if crossed.by_seed - crossed.noise > crossed.by_episode + crossed.noise:
        for count in range(seeds + 1, 1000):
            if crossed.half_width(alpha, count) <= target:
                return {"seeds": count}
    # Both at once where no number of seeds alone would do: the width falls as their root.
    growth = max(
        (crossed.half_width(alpha) / target) ** 2, z**2 * values.var() / values.size / target**2
    )
    more = {"episodes": max(math.ceil(episodes * growth), episodes + 1)}
    if crossed.by_seed > 2 * crossed.noise:
        variance = (crossed.by_seed - crossed.noise) * seeds
        more["seeds"] = max(math.ceil(2 * z**2 * variance / target**2), seeds + 1)
    return more


def resolvable(seeds: int, episodes: int, alpha: float = ALPHA) -> float | None:
    """The difference that would be resolved four times out of five, judged before any run.

    It assumes rates around one half, seeds of equal skill and episodes of equal difficulty.
    None where not even a difference of nearly 100 points would be.
    """
    pairs = seeds * episodes
    errors = special.ndtri(_POWER) - special.ndtri(alpha / 2)
    if seeds > 1:
        errors = special.nctdtrinc(seeds - 1, 1 - _POWER, -special.stdtrit(seeds - 1, alpha / 2))
    odds = errors**2 / (2 * pairs)  # At a difference of d, a pair's variance is (1 - d²) / 2.
    found = max(math.sqrt(odds / (1 + odds)) + 1 / pairs, math.log2(2 / alpha) / pairs)
    return found if found < 1 else None


def _differences(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    first, second = (np.atleast_2d(np.asarray(x, float)) for x in (a, b))
    if first.shape != second.shape or not first.size:
        raise ValueError(f"paired outcomes need one shape, not {first.shape} and {second.shape}")
    return second - first
