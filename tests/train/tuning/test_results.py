import numpy as np
import pytest
from scipy import stats

from lockstep.train.tuning.budget import largest_plan
from lockstep.train.tuning.results import lead_interval


def test_the_lead_of_one_finalist_has_welchs_interval():
    first, second = [3.0, 5.0, 9.0, 4.0], [1.0, 2.0, 1.5]
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert lead_interval(first, second, 1) == pytest.approx(expected)


def test_the_best_of_equal_finalists_seldom_seems_to_lead():
    false_leads = 0
    for defaults, *finalists in np.random.default_rng(0).normal(size=(2000, 4, 5)):
        false_leads += lead_interval(max(finalists, key=np.mean), defaults, 3)[0] > 0
    assert false_leads / 2000 < 0.03


def test_finals_shrink_to_fit_the_time():
    plans = [largest_plan(seconds, 10, 2) for seconds in (np.inf, 100, 65, 30, 1)]
    assert plans == [(3, 5), (3, 5), (3, 3), (1, 3), (1, 2)]
