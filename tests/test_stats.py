import numpy as np
import pytest
from scipy import stats as scipy_stats

from taskvec import stats


@pytest.mark.parametrize(("hits", "n"), [(0, 10), (3, 10), (10, 10), (117, 200)])
def test_proportions_have_wilsons_interval(hits, n):
    wanted = scipy_stats.binomtest(hits, n).proportion_ci(method="wilson")
    assert stats.proportion(np.arange(n) < hits).interval == pytest.approx(tuple(wanted))


def test_means_have_students_interval_and_the_bootstrap_comes_close():
    sample = np.random.default_rng(0).normal(size=200)
    wanted = tuple(scipy_stats.ttest_1samp(sample, 0).confidence_interval())
    assert stats.mean(sample).interval == pytest.approx(wanted)
    assert stats.bootstrap(sample, np.mean).interval == pytest.approx(wanted, abs=0.02)
