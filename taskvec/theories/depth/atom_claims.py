"""Claims about minimisers on the atom law: S = sI, with s one of L values, for L layers.

Untied steps 1/s have zero loss on it, and are free to do anything between the atoms.
"""

import numpy as np
import torch
from numpy import ndarray
from scipy.optimize import brentq

from taskvec.results import Chart, Series
from taskvec.stats import exact
from taskvec.theories.claim import Claim, Evidence, passes
from taskvec.toys.depth.constructions import scalar_steps
from taskvec.toys.depth.model import Restricted
from taskvec.toys.depth.runs import DepthConfig
from taskvec.toys.toy import Trained

Toy = Trained[DepthConfig]

_DEPTHS = (4, 8, 12)
_TOP = 10.0
_SCALES = np.linspace(1, _TOP, 901)


def atoms(depth: int) -> ndarray:
    return np.append(np.linspace(1, 2, depth - 1), _TOP)


@torch.no_grad()
def loss_at(model: Restricted, scales: ndarray) -> ndarray:
    """The loss on S = sI, for each s."""
    S = torch.from_numpy(scales[:, None, None] * np.eye(model.A.shape[-1]))
    return model.expected_loss(S).numpy()


def _untied(depth: int) -> Restricted:
    return scalar_steps(1 / atoms(depth), 1)


def _looped(scales: ndarray, depth: int) -> Restricted:
    """The best single step size for these atoms, from a grid."""
    grid = np.linspace(0, 1, 10_001)
    losses = ((1 - grid[:, None] * scales) ** (2 * depth)).mean(1)
    return scalar_steps(grid[[losses.argmin()]], 1, depth)


def _worst(model: Restricted) -> float:
    return float(loss_at(model, _SCALES).max())


def _by_depth(values: list[float]) -> str:
    return "; ".join(f"{n} layers: {x:.2g}" for n, x in zip(_DEPTHS, values, strict=True)) + "."


def _blows_up(toy: Toy) -> Evidence:
    worst, looped = [_worst(_untied(depth)) for depth in _DEPTHS], _looped(atoms(8), 8)
    chart = Chart(
        title="Two minimisers of 8 layers, on and between the training atoms",
        x_label="scale of the covariance, s",
        y_label="loss (cut off at 1e-12)",
        series=[
            Series(label=name, x=_SCALES.tolist(), y=loss_at(model, _SCALES).clip(1e-12).tolist())
            for name, model in (("untied", _untied(8)), ("looped", looped))
        ],
        log_y=True,
    )
    verdict = passes(worst[1] > 1e6 and loss_at(_untied(8), atoms(8)).max() < 1e-12)
    return Evidence(verdict, exact(worst[1]), exact(_worst(looped)), [chart], _by_depth(worst))


BLOWS_UP = Claim(
    "an-untied-minimiser-blows-up",
    "depth",
    sentence="An untied model can have zero training loss, and a huge one inside the same range.",
    measures="worst loss over s in [1, 10] of the 8-layer untied minimiser",
    control="the looped minimiser",
    rule="above 1e6, with no loss on the atoms",
    check=_blows_up,
)


def _breaking_shift(depth: int) -> float:
    """Moving the top atom down by δ is a Wasserstein-1 shift of δ / L."""
    model, top = _untied(depth), np.eye(depth)[-1]
    move = brentq(lambda δ: loss_at(model, atoms(depth) - δ * top).mean() - 1, 0, 1, xtol=1e-15)
    return move / depth


def _tiny_shift(toy: Toy) -> Evidence:
    shifts = [_breaking_shift(depth) for depth in _DEPTHS]
    fall = float(np.divide(shifts[:-1], shifts[1:]).min())
    return Evidence(passes(fall > 100), exact(fall), note=_by_depth(shifts))


TINY_SHIFT = Claim(
    "a-tiny-shift-suffices",
    "depth",
    sentence="The shift that ruins that model is exponentially small in its depth.",
    measures="least factor by which 4 more layers shrink the Wasserstein shift to a loss of 1",
    control="none: no shift within the range lifts the looped model's loss to 1",
    rule="above 100",
    check=_tiny_shift,
)


def _robust(toy: Toy) -> Evidence:
    worst = [_worst(_looped(atoms(depth), depth)) for depth in _DEPTHS]
    step, ceiling = _looped(atoms(8), 8).A.item(), (1 + 8 ** (1 / 16)) / _TOP
    return Evidence(
        passes(max(worst) < 0.3 and step <= ceiling),
        exact(worst[1]),
        exact(_worst(_untied(8))),
        note=f"{_by_depth(worst)} The step is {step:.3f}, and its ceiling {ceiling:.3f}.",
    )


LOOPED_IS_ROBUST = Claim(
    "looped-is-robust",
    "depth",
    sentence="The looped minimiser is safe over the whole range, if training reaches its top.",
    measures="worst loss over s in [1, 10] of the 8-layer looped minimiser",
    control="the untied minimiser",
    rule="below 0.3 at 4, 8 and 12 layers, with a step of at most (1 + 8^(1/16)) / 10 at 8",
    check=_robust,
)


def _needs_the_top(toy: Toy) -> Evidence:
    without, whole = (_worst(_looped(scales, 8)) for scales in (atoms(8)[:-1], atoms(8)))
    return Evidence(passes(without > 1e6), exact(without), exact(whole))


NEEDS_THE_TOP = Claim(
    "robustness-needs-the-top",
    "depth",
    sentence="Looping alone is no protection: without the top atom it blows up too.",
    measures="worst loss over s in [1, 10] of the looped minimiser for the atoms in [1, 2]",
    control="with the atom at 10",
    rule="above 1e6",
    check=_needs_the_top,
)
