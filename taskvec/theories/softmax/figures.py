"""The trained layers' weights and losses with their phases, under the reduced dynamics."""

from collections.abc import Callable, Mapping

import numpy as np

from taskvec.results import Chart, Heatmap, Section, Series, Text
from taskvec.toys.softmax import dynamics
from taskvec.toys.softmax.dynamics import Trajectory
from taskvec.toys.softmax.runs import SoftmaxConfig, reduced, sampled
from taskvec.toys.toy import Trained

Curve = Callable[[Trajectory], np.ndarray]


def _own(run: Trajectory) -> np.ndarray:
    return np.diagonal(run.scores, axis1=1, axis2=2)[:, 1:].mean(1)


def _first_key(run: Trajectory) -> np.ndarray:
    return run.scores[:, 1:, 0].mean(1)


def _other_keys(run: Trajectory) -> np.ndarray:
    return (run.scores[:, 1:, 1:].sum(2).mean(1) - _own(run)) / (run.scores.shape[2] - 2)


def _overlay(
    title: str,
    y_label: str,
    curves: Mapping[str, Curve],
    runs: tuple[Trajectory, Trajectory],
    ends: Mapping[str, float | None],
    log_y: bool = False,
) -> Chart:
    layer, limit = runs
    kept = slice(None, None, max(1, len(limit.time) // 400))
    series = [
        Series(label=k, x=layer.time.tolist(), y=f(layer).tolist()) for k, f in curves.items()
    ]
    series += [
        Series(
            label=f"{name}, reduced",
            x=limit.time[kept].tolist(),
            y=curve(limit)[kept].tolist(),
            role="reference",
        )
        for name, curve in curves.items()
    ]
    return Chart(
        title=title,
        x_label="step × learning rate",
        y_label=y_label,
        series=series,
        log_y=log_y,
        marks={f"{phase} ends": time for phase, time in ends.items() if time},
    )


def sections(toy: Trained[SoftmaxConfig]) -> list[Section]:
    even, uneven = ((sampled(toy, r), reduced(toy.config, r)) for r in ("balanced", "imbalanced"))
    two = {"I": dynamics.balanced_phase_end(even[0])}
    four = dynamics.rare_phase_ends(uneven[0])
    weights = {"A: own key": _own, "B: dominant key": _first_key, "B: other keys": _other_keys}
    losses: dict[str, Curve] = {
        "dominant": lambda run: run.loss[:, 0],
        "rare": lambda run: run.loss[:, 1:].mean(1),
    }
    final = Heatmap(
        title="Bilinear weights after training with a dominant feature",
        x_label="key",
        y_label="query",
        value_label="score",
        values=uneven[0].scores[-1].tolist(),
        signed=True,
    )
    balanced = {"A: own key": _own, "B: other keys": _other_keys}
    return [
        Section(
            "Rare features: four phases",
            [
                Text("Phases are detected in the trained layer. Thin lines are the reduction."),
                _overlay("Weights of the rare queries", "score", weights, uneven, four),
                _overlay("Loss with a dominant feature", "loss", losses, uneven, four, log_y=True),
                _overlay("R = −ΔB_k0 / ΔA_k", "R", {"layer": dynamics.suppression}, uneven, four),
                final,
            ],
        ),
        Section(
            "Balanced features: two phases",
            [
                _overlay("Weights on balanced features", "score", balanced, even, two),
                _overlay("Loss when balanced", "loss", {"layer": losses["rare"]}, even, two, True),
            ],
        ),
    ]
