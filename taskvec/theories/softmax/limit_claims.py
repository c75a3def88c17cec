"""Claims about the reduced dynamics. They are deterministic, and do not depend on the config.

The expected step counts come from a separate implementation of the same equations.
"""

from functools import cache

import numpy as np
import torch

from taskvec.results import Chart, Series
from taskvec.stats import exact, stream
from taskvec.theories.claim import Claim, Evidence, passes
from taskvec.toys.softmax import dynamics
from taskvec.toys.softmax.model import Features, LookupLayer, frequencies
from taskvec.toys.softmax.runs import SoftmaxConfig
from taskvec.toys.toy import Trained

Toy = Trained[SoftmaxConfig]

_LEARNED: dict[int, tuple[int, ...]] = {8: (67, 666), 16: (73, 1903), 64: (77, 15865)}
_PHASE_ENDS: dict[int, tuple[int, ...]] = {16: (261, 436, 818), 64: (4104, 5900, 11013)}


@cache
def _imbalanced(n_features: int) -> dynamics.Trajectory:
    return dynamics.limit_form(frequencies(n_features, 1 / 2), 700 + 5 * n_features**2)


def _near(found: dict[int, list[float | None]], expected: dict[int, tuple[int, ...]]) -> bool:
    return all(
        np.allclose(np.array(found[size], dtype=float), steps, rtol=0.02, atol=0)
        for size, steps in expected.items()
    )


def _listed(found: dict[int, list[float | None]]) -> str:
    rows = (f"K = {k}: " + ", ".join(f"{t:.0f}" if t else "never" for t in found[k]) for k in found)
    return "; ".join(rows) + "."


def _reduction(toy: Toy) -> Evidence:
    rng, n_features, d = stream(toy.config.seed, "reduction"), 6, 8
    features = Features.random(frequencies(n_features), d, rng)
    layer, keys = LookupLayer(d).double(), rng.integers(n_features, size=40)
    layer.load_state_dict({"Q": torch.from_numpy(rng.standard_normal((d, d)))})

    # One prompt for each query and each w = unit vector: their sum is the mean over w ~ N(0, I).
    x = features.basis[np.array([[*keys, query] for query in range(n_features)])]
    labels = x.permute(2, 0, 1)[..., None].clone()
    targets, labels[:, :, -1] = labels[:, :, -1].flatten().clone(), 0
    tokens = torch.cat([x.expand(d, -1, -1, -1), labels], dim=-1).flatten(0, 1)
    with torch.enable_grad():
        loss = (layer(tokens).flatten() - targets).square().sum() / 2
        (slope,) = torch.autograd.grad(loss, layer.Q)

    def error(counts: np.ndarray) -> float:
        attended = dynamics.attention(features.bilinear(layer.Q), counts)
        gap = np.abs(features.bilinear(slope) - dynamics.gradient(attended)).max()
        return max(abs(loss.item() - dynamics.loss(attended).sum()), gap)

    worst = error(np.bincount(keys, minlength=n_features))
    return Evidence(passes(worst < 1e-12), exact(worst), exact(error(np.ones(n_features))))


REDUCTION = Claim(
    "reduction-is-exact",
    "softmax",
    sentence="The layer's loss and gradient depend only on bilinear weights and feature counts.",
    measures="largest difference between autograd through the layer and the formulas, in float64",
    control="the formulas with equal counts in place of the true ones",
    rule="below 1e-12",
    check=_reduction,
)


def _quadratic(toy: Toy) -> Evidence:
    sizes = [4, 8, 16, 32, 64]
    flow = [dynamics.time_to_attend(1 / 2, size) for size in sizes]
    runs = (dynamics.limit_form(frequencies(size), 2 * size**2) for size in sizes)
    steps = [dynamics.balanced_phase_end(run) or np.inf for run in runs]
    chart = Chart(
        title="Length of phase I",
        x_label="features, K",
        y_label="steps",
        series=[
            Series(label="gradient descent", x=sizes, y=steps),
            Series(label="gradient flow, closed form", x=sizes, y=flow, role="reference"),
        ],
        log_x=True,
        log_y=True,
    )
    return Evidence(
        passes(np.allclose(steps, flow, rtol=0.01, atol=2)),
        exact(np.polyfit(np.log(sizes), np.log(steps), 1)[0]),
        charts=[chart],
        note=_listed({size: [step] for size, step in zip(sizes, steps, strict=True)}),
    )


QUADRATIC = Claim(
    "phase-one-is-quadratic",
    "softmax",
    sentence="On K balanced features, phase I lasts about K² steps.",
    measures="log-log slope of the steps to half attention, for K from 4 to 64",
    control="none: the reference is the closed form of gradient flow",
    rule="each length is within 2 steps and 1% of the closed form",
    check=_quadratic,
)


def _tail(toy: Toy) -> Evidence:
    run = dynamics.limit_form(frequencies(8), 20_000)
    end = int(run.first(run.loss[:, 0] < 1e-4) or run.time[-1])

    def slope(steps: slice) -> float:
        return np.polyfit(np.log(run.time[steps]), np.log(run.loss[steps, 0]), 1)[0]

    late = slope(slice(end // 2, end))
    return Evidence(passes(-1.15 < late < -0.9), exact(late), exact(slope(slice(1, 40))))


TAIL = Claim(
    "phase-two-is-slow",
    "softmax",
    sentence="In phase II the loss falls as 1/t.",
    measures="log-log slope of the loss over the second half of a run to 1e-4, with K = 8",
    control="the same slope over the first 40 steps",
    rule="between −1.15 and −0.9",
    check=_tail,
)


def _dominant_first(toy: Toy) -> Evidence:
    runs = {size: _imbalanced(size) for size in _LEARNED}
    found = {k: [run.first(loss < 0.01) for loss in run.loss.T] for k, run in runs.items()}
    dominant, rare = np.array(found[16], dtype=float)
    return Evidence(passes(_near(found, _LEARNED)), exact(rare / dominant), note=_listed(found))


DOMINANT_FIRST = Claim(
    "dominant-first-in-the-limit",
    "softmax",
    sentence="The dominant feature takes a time that hardly depends on K; rare ones take longer.",
    measures="steps to a loss of 0.01 for a rare feature, over those for the dominant; K = 16",
    control="none: the dynamics are deterministic",
    rule="for K = 8, 16 and 64, both times are within 2% of the expected step counts",
    check=_dominant_first,
)


def _suppression(toy: Toy) -> Evidence:
    def at_start(shares: np.ndarray) -> float:
        return dynamics.suppression(dynamics.limit_form(shares, 0))[0]

    sizes, errors = (4, 8, 16, 64), []
    found = {size: at_start(frequencies(size, 1 / 2)) for size in sizes}
    for size in sizes:
        p = frequencies(size, 1 / 2)
        formula = p[0] * (p[0] + p[1] - p @ p) / (p[1] * (1 - 2 * p[1] + p @ p))
        errors.append(abs(found[size] - formula))
    return Evidence(
        passes(max(errors) < 1e-9),
        exact(found[16]),
        exact(at_start(frequencies(16))),
        note="; ".join(f"K = {size}: {ratio:.3g}" for size, ratio in found.items()) + ".",
    )


SUPPRESSION = Claim(
    "suppression-in-the-limit",
    "softmax",
    sentence="A rare query first turns away from the dominant key, and then towards its own.",
    measures="R = −ΔB_k0 / ΔA_k at step 0, with K = 16",
    control="balanced features",
    rule="for K = 4, 8, 16 and 64, R is within 1e-9 of its closed form",
    check=_suppression,
)


def _four_phases(toy: Toy) -> Evidence:
    found = {k: list(dynamics.rare_phase_ends(_imbalanced(k)).values()) for k in _PHASE_ENDS}
    starts = {0.0, *filter(None, found[16])}
    return Evidence(passes(_near(found, _PHASE_ENDS)), exact(len(starts)), note=_listed(found))


FOUR_PHASES = Claim(
    "four-phases",
    "softmax",
    sentence="A rare feature is learned in four phases, in order.",
    measures="the number of phases detected with K = 16; the note has the ends of I, II and III",
    control="none: the dynamics are deterministic",
    rule="for K = 16 and 64, each end is within 2% of the expected step count",
    check=_four_phases,
)
