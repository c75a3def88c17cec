"""Claims about the constructions and the lower bounds: how depth must grow with κ."""

import numpy as np
import torch

from taskvec.results import Chart, Series
from taskvec.stats import exact, stream
from taskvec.theories.claim import Claim, Evidence, passes
from taskvec.toys.depth import data
from taskvec.toys.depth.constructions import (
    CONSTRUCTIONS,
    chebyshev_roots,
    degree,
    depth_bound,
    error_bound,
    scalar_steps,
)
from taskvec.toys.depth.model import Regressor, Restricted, Unrestricted
from taskvec.toys.depth.runs import DepthConfig
from taskvec.toys.toy import Trained

Toy = Trained[DepthConfig]

_D, _CONTEXT = 5, 20
_CONDITIONS = (10, 100, 1000, 10_000)
_TOLERANCE = 0.01
# From a separate implementation of the same polynomials.
_EXPECTED_DEPTHS = {
    "looped descent": [23, 231, 2303, 23026],
    "Chebyshev": [9, 27, 84, 265],
    "looped Newton–Schulz": [5, 8, 12, 15],
    "narrow": [4, 5, 7, 8],
    "bound, restricted": [9, 27, 84, 265],
    "bound, unrestricted": [3, 4, 5, 6],
}


@torch.no_grad()
def _layers_are_algorithms(toy: Toy) -> Evidence:
    rng, errors, shallower = stream(toy.config.seed, "constructions"), {}, []

    def problem(condition: float) -> tuple[torch.Tensor, ...]:
        tokens, _ = data.prompts(data.spanning(32, _D, condition, rng), _CONTEXT, rng)
        x, y = tokens[:, :-1, :-1], tokens[:, :-1, -1:]
        return tokens, x.mT @ x / _CONTEXT, x.mT @ y / _CONTEXT

    tokens, S, moment = problem(10)
    A, estimate = torch.from_numpy(rng.normal(0, 0.05, (6, _D, _D))), torch.zeros_like(moment)
    for preconditioner in A:
        estimate = estimate - preconditioner.T @ (S @ estimate - moment)
    expected = (tokens[:, -1:, :-1] @ estimate).flatten()
    errors["preconditioned descent"] = (Restricted(A).predict(tokens) - expected).abs().max()

    tokens, S, moment = problem(100)
    s, axes = torch.linalg.eigh(S)
    terms = (tokens[:, -1:, :-1] @ axes)[:, 0] * (axes.mT @ moment)[..., 0] / s
    for (name, construction), depth in zip(CONSTRUCTIONS.items(), (40, 27, 12, 5), strict=True):
        model = construction.build(_D, _CONTEXT, 100, depth)
        expected = (terms * torch.from_numpy(1 - construction.residual(s.numpy(), 100, depth))).sum(
            1
        )
        errors[name] = (model.predict(tokens) - expected).abs().max()
        if isinstance(model, Unrestricted):
            errors[f"{name}, in ReLU heads"] = (
                (model.as_relu().predict(tokens) - expected).abs().max()
            )
        short = construction.build(_D, _CONTEXT, 100, depth // 2).predict(tokens)
        shallower.append((short - expected).abs().max().item())
    worst = max(error.item() for error in errors.values())
    note = "; ".join(f"{name}: {error:.1e}" for name, error in errors.items()) + "."
    return Evidence(passes(worst < 1e-10), exact(worst), exact(min(shallower)), note=note)


LAYERS_ARE_ALGORITHMS = Claim(
    "layers-are-algorithms",
    "depth",
    sentence="Each construction's attention layers compute its algorithm.",
    measures="largest difference between the forward pass and the algorithm, in float64",
    control="the least such difference for a construction of half the depth",
    rule="below 1e-10",
    check=_layers_are_algorithms,
)


def _chebyshev(toy: Toy) -> Evidence:
    bound = error_bound(16, 100)
    found, plain = (CONSTRUCTIONS[name].worst(100, 16) for name in ("Chebyshev", "looped descent"))
    return Evidence(
        passes(abs(found / bound - 1) < 1e-6),
        exact(found),
        exact(plain),
        note=f"The bound is {bound:.6f}.",
    )


CHEBYSHEV = Claim(
    "chebyshev-meets-the-bound",
    "depth",
    sentence="No restricted model beats Chebyshev's steps: they meet the lower bound.",
    measures="worst relative error over [1, 100] with 16 layers",
    control="looped gradient descent",
    rule="equal to 1 / T_16(101/99), to a relative 1e-6",
    check=_chebyshev,
)


def _depth_grows(toy: Toy) -> Evidence:
    depths = {
        name: [construction.least_depth(condition, _TOLERANCE) for condition in _CONDITIONS]
        for name, construction in CONSTRUCTIONS.items()
    }
    series = [Series(label=name, x=_CONDITIONS, y=depths[name]) for name in CONSTRUCTIONS]
    for name, restricted in (("bound, restricted", True), ("bound, unrestricted", False)):
        depths[name] = [depth_bound(k, _TOLERANCE, restricted=restricted) for k in _CONDITIONS]
        series.append(Series(label=name, x=_CONDITIONS, y=depths[name], role="reference"))
    chart = Chart(
        title="Least depth for a relative error of 0.01",
        x_label="condition number, κ",
        y_label="layers",
        series=series,
        log_x=True,
        log_y=True,
    )
    return Evidence(
        passes(depths == _EXPECTED_DEPTHS),
        exact(np.polyfit(np.log2(_CONDITIONS), depths["narrow"], 1)[0]),
        charts=[chart],
        note="; ".join(f"{name}: {', '.join(map(str, row))}" for name, row in depths.items()) + ".",
    )


DEPTH_GROWS = Claim(
    "depth-grows-with-condition",
    "depth",
    sentence="The depth needed grows with κ: as √κ if inputs are fixed, and as log κ if not.",
    measures="layers for each doubling of κ, in the shallowest construction",
    control="none: the references are the lower bounds",
    rule="for κ = 10 to 10,000, every least depth and bound equals its expected value",
    check=_depth_grows,
)


@torch.no_grad()
def _degree(toy: Toy) -> Evidence:
    rng, scales = stream(toy.config.seed, "degree"), np.linspace(0.25, 4, 40)

    def residuals(model: Regressor, degree: int) -> list[float]:
        tokens = data.prompts(np.ones((1, _D)), _CONTEXT, rng)[0].repeat(len(scales), 1, 1)
        tokens[:, :-1] *= torch.from_numpy(scales).sqrt()[:, None, None]
        y = model.predict(tokens).numpy()
        bases = (
            np.linalg.qr(scales[:, None] ** np.arange(1, n + 1)).Q for n in (degree, degree - 1)
        )
        return [float(np.linalg.norm(y - q @ (q.T @ y)) / np.linalg.norm(y)) for q in bases]

    rows = []
    for _ in range(10):
        A = torch.from_numpy(rng.normal(0, 0.3, (3, _D, _D)))
        P, Q = torch.from_numpy(rng.normal(0, 0.3, (2, 2, 1, _D + 1, _D + 1)))
        rows.append(residuals(Restricted(A), degree(3, restricted=True)))
        rows.append(residuals(Restricted(A, kernel="relu"), degree(3, restricted=True)))
        rows.append(residuals(Unrestricted(P, Q), degree(2, restricted=False)))
    full, lower = np.array(rows).T
    return Evidence(passes(full.max() < 1e-10), exact(full.max()), exact(np.median(lower)))


DEGREE = Claim(
    "prediction-is-a-polynomial",
    "depth",
    sentence="Scale the context by γ, and the prediction is a polynomial in γ² of bounded degree.",
    measures="largest relative residual of that fit, on random weights, restricted and not",
    control="the median residual with one degree less",
    rule="below 1e-10",
    check=_degree,
)


@torch.no_grad()
def _monotone(toy: Toy) -> Evidence:
    S, layers = torch.linspace(1, 100, 2000).double()[:, None, None], list(range(17))
    steps = {"looped descent": np.full(16, 2 / 101), "Chebyshev": 1 / chebyshev_roots(100, 16)}
    losses = {
        name: [
            1.0,
            *(scalar_steps(sizes[:n], 1).expected_loss(S).mean().item() for n in layers[1:]),
        ]
        for name, sizes in steps.items()
    }
    looped, untied = (int((np.diff(curve) > 0).sum()) for curve in losses.values())
    chart = Chart(
        title="Loss after each layer, for κ = 100",
        x_label="layer",
        y_label="loss",
        series=[Series(label=name, x=layers, y=curve) for name, curve in losses.items()],
        log_y=True,
    )
    note = f"Chebyshev's loss peaks at {max(losses['Chebyshev']):.3g}."
    return Evidence(passes(looped == 0 < untied), exact(looped), exact(untied), [chart], note)


LOOPING_HELPS = Claim(
    "looping-helps",
    "depth",
    sentence="Each repeat of a looped layer lowers the loss.",
    measures="how many of 16 repeats raise the loss, with eigenvalues uniform on [1, 100]",
    control="the untied Chebyshev layers",
    rule="none does, and at least one of the null's does",
    check=_monotone,
)
