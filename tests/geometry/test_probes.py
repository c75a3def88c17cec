import numpy as np
import pytest

from taskvec.errors import TaskvecError
from taskvec.geometry import linear_probe

random = np.random.default_rng(0)


def test_a_probe_reaches_the_bayes_rate_and_its_control_stays_at_chance():
    labels = np.arange(800) % 2
    features = random.normal(size=(800, 5))
    features[:, 0] += 2 * labels
    score = linear_probe(features, labels, np.arange(800) // 2)
    assert score.accuracy.value == pytest.approx(0.841, abs=0.03)
    assert score.accuracy.n == 400
    assert score.shuffled.value == pytest.approx(0.5, abs=0.15)
    assert score.commonest == 0.5


def test_holding_out_groups_stops_a_probe_from_memorising_words():
    words = np.repeat(np.arange(60), 5)
    features = random.normal(size=(60, 80))[words]
    labels = np.array(["x", "y"])[words % 2]
    assert linear_probe(features, labels).accuracy.value > 0.95
    assert linear_probe(features, labels, words).accuracy.low < 0.5


@pytest.mark.parametrize(
    ("labels", "groups", "words"),
    [([0, 1] * 3, None, "8 labels"), ([0] * 8, None, "two or more"), ([0, 1] * 4, [0] * 8, "4")],
)
def test_what_cannot_be_probed_is_refused(labels, groups, words):
    with pytest.raises(TaskvecError, match=words):
        linear_probe(np.eye(8), labels, groups)
