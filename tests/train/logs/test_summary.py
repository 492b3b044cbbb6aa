import numpy as np
import pytest
from scipy import stats

from lockstep.train.logs.summary import bootstrap_interval, interquartile_mean


@pytest.mark.parametrize("count", range(1, 14))
def test_the_interquartile_mean_trims_a_quarter_from_each_end(count):
    values = np.random.default_rng(count).standard_cauchy(count)
    assert interquartile_mean(values) == pytest.approx(stats.trim_mean(values, 0.25))


def test_its_interval_is_the_percentile_bootstrap_whatever_the_order():
    values = np.random.default_rng(0).normal(size=20)
    expected = stats.bootstrap(
        [values],
        lambda sample, axis: stats.trim_mean(sample, 0.25, axis),
        method="percentile",
        rng=0,
    ).confidence_interval
    assert bootstrap_interval(values) == pytest.approx(expected, abs=0.04)
    assert bootstrap_interval(values[::-1]) == bootstrap_interval(values)
