"""What training finds, with linear and with softmax attention.

Losses span orders of magnitude, so intervals over random starts are for the geometric mean.
"""

import numpy as np
import torch
from numpy import ndarray

from taskvec import stats
from taskvec.results import Chart, Series
from taskvec.stats import Estimate
from taskvec.theories.claim import Claim, Evidence, above, all_of, below
from taskvec.theories.depth.atom_claims import atoms, loss_at
from taskvec.toys.depth import data
from taskvec.toys.depth.model import Regressor, SoftmaxPair
from taskvec.toys.depth.runs import TYINGS, DepthConfig, rung
from taskvec.toys.toy import Trained

Toy = Trained[DepthConfig]


def geometric_mean(values: ndarray) -> Estimate:
    logs = stats.mean(np.log(np.maximum(values, 1e-30)))
    value, low, high = np.exp([logs.value, logs.low, logs.high])
    return Estimate(value=value, low=low, high=high, n=logs.n)


@torch.no_grad()
def prompt_losses(model: Regressor, spectra: ndarray, config: DepthConfig) -> ndarray:
    """Squared error over d on one fresh prompt for each spectrum, through the forward pass."""
    tokens, labels = data.prompts(spectra, config.context, stats.stream(config.seed, "test"))
    predictions = model.predict(tokens.to(next(model.parameters())))
    return ((predictions - labels).square() / config.d).numpy()


def _under_shift(toy: Toy, family: str) -> tuple[dict[str, Estimate], Chart]:
    """Each tying's worst loss on S = sI within the training range, and its losses beyond it."""
    config = toy.config
    inside = np.linspace(1, config.condition, 19)
    scales = np.concatenate([[0.5], inside, config.condition * np.array([1.1, 1.2, 1.35, 1.5])])

    def curve(model: Regressor) -> ndarray:
        if not isinstance(model, SoftmaxPair):
            return loss_at(model, scales)
        spectra = np.tile(scales[:, None], (128, config.d))
        return prompt_losses(model, spectra, config).reshape(-1, len(scales)).mean(0)

    curves = {t: np.array([curve(toy.models[n]) for n in config.names(family, t)]) for t in TYINGS}
    chart = Chart(
        title=f"Trained models under shift ({family})",
        x_label="scale of the covariance, s",
        y_label="loss",
        series=[
            Series.of(tying, scales.tolist(), [geometric_mean(column) for column in rows.T])
            for tying, rows in curves.items()
        ],
        log_y=True,
        marks={"top of the training range": config.condition},
    )
    worst = {
        t: geometric_mean(rows[:, np.isin(scales, inside)].max(1)) for t, rows in curves.items()
    }
    return worst, chart


@torch.no_grad()
def _untied_wins(toy: Toy) -> Evidence:
    config, rng = toy.config, stats.stream(toy.config.seed, "test")
    S = data.covariances(config.spread(4000, rng), rng)
    untied, looped = (
        np.array(
            [toy.models[name].expected_loss(S).mean() for name in config.names("spread", tying)]
        )
        for tying in TYINGS
    )
    return Evidence(
        below(geometric_mean(untied / looped), 1),
        geometric_mean(untied),
        geometric_mean(looped),
        [_under_shift(toy, "spread")[1]],
    )


UNTIED_WINS = Claim(
    "untied-wins-in-distribution",
    "depth",
    sentence="On its own training law, a trained untied model beats a looped one.",
    measures="test loss of the untied models, with eigenvalues uniform on [1, κ]",
    control="the looped models",
    rule="the interval of the ratio, over random starts, is below 1",
    check=_untied_wins,
)


def _training_blows_up(toy: Toy, family: str) -> Evidence:
    worst, chart = _under_shift(toy, family)
    return Evidence(above(worst["untied"], 1), worst["untied"], worst["looped"], [chart])


TRAINING_BLOWS_UP: Claim[Toy] = Claim(
    "training-finds-the-blow-up",
    "depth",
    sentence="Training finds a fragile untied model. (The paper shows only that one exists.)",
    measures="worst loss on S = sI for s in [1, κ], after training on s in [1, 2] and s = κ",
    control="the looped models",
    rule="above 1, the loss of predicting zero",
    check=lambda toy: _training_blows_up(toy, "two-scale"),
)

SOFTMAX_TRAINING_BLOWS_UP: Claim[Toy] = Claim(
    "softmax-training-finds-the-blow-up",
    "depth",
    sentence="Training finds a fragile untied model when attention has a softmax.",
    measures=TRAINING_BLOWS_UP.measures,
    control=TRAINING_BLOWS_UP.control,
    rule=TRAINING_BLOWS_UP.rule,
    check=lambda toy: _training_blows_up(toy, "softmax"),
)


def _softmax_blows_up(toy: Toy) -> Evidence:
    config, scales = toy.config, atoms(8)
    # Largest eigenvalue first: its step damps the rounding errors that later steps amplify.
    model = SoftmaxPair(config.d, torch.from_numpy(1 / scales[::-1]), sharpness=1e-6)
    on, off = (
        stats.mean(prompt_losses(model, np.tile(s[:, None], (1000 // len(s), config.d)), config))
        for s in (scales, np.array([9.0]))
    )
    return Evidence(all_of(above(off, 1e6), below(on, 1e-3)), off, on)


SOFTMAX_BLOWS_UP = Claim(
    "a-softmax-minimiser-blows-up",
    "depth",
    sentence="A softmax allows the fragile minimiser too: two flat heads act as a linear one.",
    measures="loss at s = 9 of 8 untied softmax layers, set by hand to solve the atom law",
    control="their loss on the atoms",
    rule="above 1e6, with the null below 1e-3",
    check=_softmax_blows_up,
)


def best_linear_loss(spectra: ndarray, depth: int) -> float:
    """The least mean r(s)² over all polynomials of this degree with r(0) = 1: what restricted
    linear attention with scalar steps could do at best."""
    s = spectra.ravel() / spectra.max()
    basis = s[:, None] * np.polynomial.chebyshev.chebvander(2 * s - 1, depth - 1)
    return float(np.square(1 - basis @ np.linalg.lstsq(basis, np.ones_like(s))[0]).mean())


def _softmax_depth(toy: Toy) -> Evidence:
    config, series, deepest = toy.config, [], []
    depths, conditions = sorted(config.ladder_depths), sorted(config.ladder_conditions)
    for condition in conditions:
        spectra = config.spanning(condition)(2000, stats.stream(config.seed, "spectra"))
        losses = [prompt_losses(toy.models[rung(condition, n)], spectra, config) for n in depths]
        linear = [best_linear_loss(spectra, depth) for depth in depths]
        series.append(Series.of(f"κ = {condition:g}", depths, list(map(stats.mean, losses))))
        label = f"best linear, κ = {condition:g}"
        series.append(Series(label=label, x=depths, y=linear, role="reference"))
        deepest.append((losses[-1], linear[-1]))
    (easy, _), (hard, linear_hard) = deepest[0], deepest[-1]
    ratio = stats.bootstrap(np.stack([hard, easy], 1), lambda rows: np.divide(*rows.mean(0)))
    chart = Chart(
        title="Trained softmax attention: loss against depth",
        x_label="layers",
        y_label="loss",
        series=series,
        log_y=True,
    )
    note = (
        f"The ratio is {ratio}. The best linear model of {depths[-1]} layers has loss "
        f"{linear_hard:.3g} at κ = {conditions[-1]:g}."
    )
    return Evidence(above(ratio, 2), stats.mean(hard), stats.mean(easy), [chart], note)


SOFTMAX_DEPTH = Claim(
    "softmax-pays-for-condition",
    "depth",
    sentence="Softmax attention, which the bounds do not cover, also needs more depth as κ grows.",
    measures="loss of the deepest trained softmax model at the largest κ",
    control="the same depth at the smallest κ",
    rule="the interval of the ratio, over test prompts, is above 2",
    check=_softmax_depth,
)
