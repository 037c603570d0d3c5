import itertools

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit, logit

from praxis_eval import stats

outcomes = st.tuples(st.integers(1, 4), st.integers(1, 30)).flatmap(lambda s: arrays(bool, (2, *s)))


@given(st.integers(0, 200), st.integers(0, 200))
def test_exact_methods_equal_scipy(a, b):
    if a + b:
        test = scipy.stats.binomtest(a, a + b)
        assert stats.clopper_pearson(a, a + b) == pytest.approx(
            tuple(test.proportion_ci()), abs=1e-9
        )
        assert stats.mcnemar(a, b) == pytest.approx(test.pvalue)
    else:
        assert stats.mcnemar(0, 0) == 1


def test_worked_examples():
    # 12 gained and 3 lost of 48: 13/50 - 4/50 = 0.18 ± 1.959964 √((0.34 - 0.0324) / 50).
    assert stats.bonett_price(12, 3, 48) == pytest.approx(
        (0.18 - 0.153729, 0.18 + 0.153729), abs=1e-5
    )
    assert stats.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_where_only_seeds_vary_it_is_a_t_test_on_their_means():
    rates = np.array([0.2, 0.3, 0.45])
    b = np.arange(600) < 600 * rates[:, None]
    b = np.random.default_rng(0).permuted(b, axis=1)
    result, test = stats.paired_difference(0 * b, b), scipy.stats.ttest_1samp(rates, 0)
    assert result.p_value == pytest.approx(test.pvalue, rel=0.01)
    assert result.ci95 == pytest.approx(tuple(test.confidence_interval()), abs=0.002)


@given(outcomes)
def test_swapping_the_runs_mirrors_the_result(both):
    forward, backward = stats.paired_difference(*both), stats.paired_difference(*both[::-1])
    assert forward.difference == -backward.difference
    assert forward.ci95 == pytest.approx((-backward.ci95[1], -backward.ci95[0]))
    assert 0 <= forward.p_value == pytest.approx(backward.p_value)
    assert -1 <= forward.ci95[0] <= forward.difference <= forward.ci95[1] <= 1
    if forward.p_value < stats.ALPHA:
        assert forward.ci95[0] * forward.ci95[1] > 0
    assert all(n > 0 for n in stats.needed(*both).values())


@pytest.mark.parametrize("episodes", [10, 50])
def test_one_runs_interval_covers_every_rate(episodes):
    low, high = np.array([stats.clopper_pearson(k, episodes) for k in range(episodes + 1)]).T
    for rate in np.linspace(0.001, 0.999, 200):
        chances = scipy.stats.binom.pmf(np.arange(episodes + 1), episodes, rate)
        assert chances[(low <= rate) & (rate <= high)].sum() >= 0.95


def simulate(generator, rates, seeds, episodes, seed_spread):
    """Two cells' outcomes, where episodes differ in difficulty and seeds in skill."""
    difficulty = generator.normal(0, 1, episodes)
    skill = generator.normal(0, seed_spread, (2, seeds, 1))
    chance = expit(logit(np.array(rates))[:, None, None] + skill + difficulty)
    return generator.random(chance.shape) < chance


def true_rate(rate, seed_spread):
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    return expit(logit(rate) + np.hypot(1, seed_spread) * nodes) @ weights / weights.sum()


RATES = [(0.02, 0.02), (0.5, 0.5), (0.98, 0.98), (0.02, 0.2), (0.3, 0.7), (0.8, 0.98), (0.05, 0.95)]


@pytest.mark.parametrize(("seeds", "seed_spread"), [(1, 0), (3, 0), (3, 0.7)])
def test_intervals_cover_and_equal_policies_rarely_get_a_verdict(seeds, seed_spread):
    generator = np.random.default_rng(0)
    for rates, episodes in itertools.product(RATES, (10, 100)):
        a, b = (true_rate(rate, seed_spread) for rate in rates)
        covered = []
        for _ in range(1000):
            both = simulate(generator, rates, seeds, episodes, seed_spread)
            result, (low, high) = stats.paired_difference(*both), stats.rate_interval(both[1])
            inside = result.ci95[0] <= b - a <= result.ci95[1]
            covered.append((inside, low <= b <= high, result.p_value < stats.ALPHA))
        difference, rate, verdicts = np.mean(covered, axis=0)
        assert min(difference, rate) >= 0.93, (rates, episodes)
        assert a != b or verdicts <= 0.06, (rates, episodes)


def test_the_episodes_said_to_be_needed_do_resolve_the_difference():
    kinds = np.array([[0, 1]] * 8 + [[1, 0]] * 4 + [[1, 1]] * 28)
    count = stats.needed(*kinds.T)["episodes"]
    draws = np.random.default_rng(0).choice(kinds, (400, count))
    power = np.mean([stats.paired_difference(*draw.T).p_value < stats.ALPHA for draw in draws])
    assert 0.7 < power < 0.9


def test_seeds_are_asked_for_where_they_dominate():
    chance = np.array([[[0.5], [0.5], [0.5]], [[0.45], [0.7], [0.85]]])
    assert list(stats.needed(*(np.random.default_rng(0).random((2, 3, 2000)) < chance))) == [
        "seeds"
    ]


@pytest.mark.parametrize(
    ("seeds", "episodes", "family"), [(1, 48, 2), (1, 500, 1), (2, 100, 1), (3, 60, 3), (5, 60, 3)]
)
def test_a_difference_called_resolvable_is_resolved_four_times_in_five(seeds, episodes, family):
    difference = stats.resolvable(seeds, episodes, alpha := stats.ALPHA / family)
    rates = 0.5 + difference * np.array([-0.5, 0.5])[:, None, None]
    draws = np.random.default_rng(0).random((500, 2, seeds, episodes)) < rates
    assert 0.72 < np.mean([stats.paired_difference(*draw).p_value < alpha for draw in draws]) < 0.88


def test_five_episodes_resolve_nothing():
    assert stats.paired_difference([0] * 5, [1] * 5).p_value > stats.ALPHA
    assert stats.resolvable(1, 5) is None
