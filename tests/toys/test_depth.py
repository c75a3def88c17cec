import numpy as np
import pytest
import torch

from taskvec.engine import Engine, Request
from taskvec.errors import TaskvecError
from taskvec.toys.depth import data
from taskvec.toys.depth.constructions import CONSTRUCTIONS, error_bound, narrow_steps
from taskvec.toys.depth.model import Restricted, SoftmaxPair, Unrestricted

D, N, KAPPA = 4, 13, 100.0


def problems(seed, count=5):
    rng = np.random.default_rng(seed)
    return data.prompts(data.spanning(count, D, KAPPA, rng), N, rng)


def descent(X, y, query, steps):
    w = np.zeros(D)
    for step in steps:
        w = w - step * X.T @ (X @ w - y) / N
    return w @ query


def chebyshev_iteration(X, y, query, depth):
    """By the three-term recurrence, which uses no roots."""
    centre, radius = (KAPPA + 1) / 2, (KAPPA - 1) / 2
    w, residual, rho = np.zeros(D), X.T @ y / N, radius / centre
    move = residual / centre
    for _ in range(depth):
        w, residual = w + move, residual - X.T @ X @ move / N
        previous, rho = rho, 1 / (2 * centre / radius - rho)
        move = rho * previous * move + 2 * rho / radius * residual
    return w @ query


def newton_schulz(X, y, query, depth):
    """The labels take a step with each H on the way."""
    S, H, w = X.T @ X / N, 2 / (1 + KAPPA) * np.eye(D), np.zeros(D)
    for _ in range(depth):
        w, H = w - H @ (S @ w - X.T @ y / N), 2 * H - H @ S @ H
    return w @ query


def whitening(X, y, query, depth):
    prediction = 0.0
    for step in narrow_steps(KAPPA, depth):
        shrink, w = np.eye(D) - step * X.T @ X / N, step * X.T @ y / N
        prediction += w @ query
        X, y, query = X @ shrink, y - X @ w, shrink @ query
    return prediction


ALGORITHMS = {
    "looped descent": (30, lambda *problem: descent(*problem[:3], [2 / (1 + KAPPA)] * 30)),
    "Chebyshev": (27, chebyshev_iteration),
    "looped Newton–Schulz": (8, newton_schulz),
    "narrow": (5, whitening),
}


@pytest.mark.parametrize("name", CONSTRUCTIONS)
@pytest.mark.parametrize("seed", range(2))
def test_each_construction_equals_its_algorithm(name, seed):
    (tokens, _), (depth, algorithm) = problems(seed), ALGORITHMS[name]
    expected = [algorithm(z[:-1, :-1], z[:-1, -1], z[-1, :-1], depth) for z in tokens.numpy()]
    model = CONSTRUCTIONS[name].build(D, N, KAPPA, depth)
    for same in [model, model.as_relu()] if isinstance(model, Unrestricted) else [model]:
        assert same.predict(tokens).tolist() == pytest.approx(expected, abs=1e-10, rel=0)


@pytest.mark.parametrize("name", CONSTRUCTIONS)
def test_the_least_depth_is_the_first_at_which_the_forward_pass_is_accurate(name):
    scales, construction = np.linspace(1, 10, 200), CONSTRUCTIONS[name]
    tokens, labels = data.prompts(np.outer(scales, np.ones(D)), N, np.random.default_rng(0))
    least = construction.least_depth(10, 0.01)
    models = (construction.build(D, N, 10, depth) for depth in (least - 1, least))
    short, enough = ((model.predict(tokens) / labels - 1).abs().max() for model in models)
    assert enough <= 0.01 < short


def test_the_bound_is_the_reciprocal_of_a_chebyshev_polynomial():
    assert error_bound(7, 30) == pytest.approx(1 / np.polynomial.Chebyshev.basis(7)(31 / 29))


def test_prompts_have_exactly_the_asked_spectrum():
    spectra = np.sort(data.spanning(3, D, KAPPA, rng := np.random.default_rng(0)))
    x = data.prompts(spectra, N, rng)[0][:, :-1, :-1]
    assert np.linalg.eigvalsh(x.mT @ x / N) == pytest.approx(spectra)
    with pytest.raises(TaskvecError, match="at least 5"):
        data.prompts(spectra, D, rng)


@torch.no_grad()
def test_the_loss_formula_is_the_forward_pass_averaged_over_weights_and_queries():
    x, eye = problems(0, 1)[0][0, :-1, :-1], torch.eye(D).double()
    model = Restricted(torch.from_numpy(np.random.default_rng(0).normal(0, 0.01, (3, D, D))))
    total = 0
    for w, query in torch.cartesian_prod(torch.arange(D), torch.arange(D)):
        tokens = torch.cat([x, eye[query][None]]) @ torch.cat([eye, eye[w][:, None]], dim=1)
        tokens[-1, -1] = 0
        total += (model.predict(tokens[None]).item() - eye[w, query].item()) ** 2
    assert model.expected_loss(x.T[None] @ x / N).item() == pytest.approx(total / D)


def test_a_flat_softmax_pair_is_gradient_descent_and_a_sharp_one_is_not():
    tokens, steps = problems(0)[0], torch.tensor([0.01, 0.02, 0.015]).double()
    expected = [descent(z[:-1, :-1], z[:-1, -1], z[-1, :-1], steps.numpy()) for z in tokens.numpy()]
    flat, sharp = (SoftmaxPair(D, steps, s).predict(tokens).tolist() for s in (1e-7, 0.1))
    assert flat == pytest.approx(expected, abs=1e-6)
    assert sharp != pytest.approx(expected, abs=0.1)


def test_the_engine_reads_each_pass_of_a_looped_layer():
    tokens = problems(0)[0]
    looped = CONSTRUCTIONS["looped Newton–Schulz"].build(D, N, KAPPA, 6)
    states = Engine(looped).read([Request(prompt) for prompt in tokens], "resid_post")
    shallow = CONSTRUCTIONS["looped Newton–Schulz"].build(D, N, KAPPA, 3)
    torch.testing.assert_close(-states[:, 2, -1], shallow.predict(tokens))
    with pytest.raises(TaskvecError, match="to loop it"):
        Restricted(torch.zeros(2, D, D), depth=3)
