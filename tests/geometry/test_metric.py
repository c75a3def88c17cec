import numpy as np
import pytest
import torch
from sklearn.covariance import ledoit_wolf

from taskvec.errors import TaskvecError
from taskvec.geometry import CausalMetric, metric


def rows(seed=0, n=300, d=12):
    random = np.random.default_rng(seed)
    return random.normal(size=(n, d)) @ random.normal(size=(d, d)) + random.normal(size=d)


def test_the_inner_product_is_the_formula_whatever_the_chunks(monkeypatch):
    gamma = rows() + 1e6
    a, b = gamma[0] - gamma[1], gamma[2] - gamma[3]
    expected = a @ np.linalg.solve(np.cov(gamma.T, bias=True), b)
    monkeypatch.setattr(metric, "CHUNK_ENTRIES", 85)
    assert float(CausalMetric.fit(gamma).inner(a, b)) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_an_invertible_reparametrisation_changes_no_inner_product(seed):
    gamma, random = rows(seed), np.random.default_rng(seed + 100)
    moved = gamma @ random.normal(size=(12, 12)) + random.normal(size=12)
    before, after = (CausalMetric.fit(x).whiten(x[:20]) for x in (gamma, moved))
    torch.testing.assert_close(before @ before.T, after @ after.T, rtol=1e-5, atol=1e-5)
    before, after = (CausalMetric.fit(x).cosines(x[:9] - x[9:18]) for x in (gamma, moved))
    torch.testing.assert_close(before, after, rtol=1e-5, atol=1e-5)


def test_whitening_both_sides_keeps_the_softmax():
    gamma, states = torch.tensor(rows()), torch.tensor(rows(1, n=5)) / 10
    fitted = CausalMetric.fit(gamma)
    whitened = fitted.whiten_states(states)
    torch.testing.assert_close(
        (whitened @ fitted.whiten(gamma).T).softmax(-1), (states @ gamma.T).softmax(-1)
    )
    torch.testing.assert_close(fitted.to_state(whitened), states)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_centred_weights_lose_one_dimension_and_rounding_is_not_blown_up(dtype):
    gamma = torch.tensor(np.random.default_rng(0).normal(size=(500, 16)))
    centred = gamma - gamma.mean(1, keepdim=True)
    fitted = CausalMetric.fit(centred.to(dtype))
    assert fitted.rank == 15
    row = centred[0].numpy()
    expected = row @ np.linalg.pinv(np.cov(centred.T, bias=True), 1e-10) @ row
    assert float(fitted.inner(centred[0], centred[0])) == pytest.approx(float(expected), rel=0.01)


@pytest.mark.parametrize("n", [8, 300])
def test_the_shrunk_covariance_is_scikit_learns(n):
    sample = rows(n=n)
    np.testing.assert_allclose(CausalMetric.fit_shrunk(sample).covariance, ledoit_wolf(sample)[0])


def test_fitting_leaves_the_rows_and_their_gradient_alone():
    gamma = torch.tensor(rows(), requires_grad=True)
    assert not CausalMetric.fit(gamma).whiten(gamma).requires_grad
    np.testing.assert_array_equal(gamma.detach(), rows())


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (np.ones((5, 3)), "all the same"),
        (np.full((5, 3), np.nan), "NaN"),
        (np.ones(5), "shape"),
        (np.ones((1, 3)), "at least 2"),
        (np.ones((2, 50_000)), r"W_U\.T"),
        (rows(d=4), "width 3 and 4"),
    ],
)
def test_bad_rows_are_refused(bad, words):
    with pytest.raises(TaskvecError, match=words):
        CausalMetric.fit(bad).whiten(np.ones(3))
