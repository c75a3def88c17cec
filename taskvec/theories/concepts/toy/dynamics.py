"""The course of training: phases of growth, and whether geometry or retrieval comes first."""

import numpy as np
from numpy.typing import NDArray

from taskvec.results import Chart, Series
from taskvec.theories.claim import Claim, Evidence, NotApplicable, all_of, passes
from taskvec.theories.concepts.statistics.estimates import THEORY
from taskvec.theories.concepts.toy.replicas import (
    Bound,
    Concepts,
    curve,
    history_of,
    judged,
    over_replicas,
    rule,
)
from taskvec.toys.concepts.fits import EMERGENCE, GROWTH
from taskvec.toys.toy import History

VALUES = {
    "early": Bound("the slope over steps 10–20, against 0–10,", 0.9, 1.05),
    "late": Bound("the slope over steps 400–800, against 0–10,", most=0.15),
}
ATTENTION = {"late": Bound("the slope over steps 200–400, against 0–50,", least=10)}
ALIGNMENT = {
    "cosine": Bound("the task token's |cosine| with its labels, in each regime,", most=0.3)
}
ONSET, TRANSFER_ERROR = 0.6, 0.5


def onset(history: History, name: str, level: float = ONSET) -> NDArray[np.float64]:
    """For each replica, the first measured step at which `name` reaches `level`, or infinity."""
    reached = history[name] >= level
    return np.where(reached.any(0), np.array(history.steps)[reached.argmax(0)], np.inf)


def _slope(history: History, name: str, start: int, end: int) -> NDArray[np.float64]:
    if start not in history.steps or end not in history.steps:
        raise NotApplicable(f"It needs '{GROWTH}' to be measured at steps {start} and {end}.")
    first, last = (history[name][history.steps.index(step)] for step in (start, end))
    return (last - first) / (end - start)


def _speed_up(
    history: History, name: str, span: tuple[int, int], against: tuple[int, int]
) -> NDArray[np.float64]:
    base = _slope(history, name, *against)
    if not base.all():
        raise NotApplicable("The weights did not move at first, so slopes have no ratio.")
    return _slope(history, name, *span) / base


def _growth_chart(history: History, name: str, label: str) -> Chart:
    series = [curve(label, history, name)]
    return Chart(title=f"Growth of {label}", x_label="step", y_label=label, series=series)


def _values(trained: Concepts) -> Evidence:
    history, spans = history_of(trained, GROWTH), {"early": (10, 20), "late": (400, 800)}
    ratios = {when: _speed_up(history, "task_value", span, (0, 10)) for when, span in spans.items()}
    verdict, note = judged(VALUES, ratios)
    chart = _growth_chart(history, "task_value", "aᵀ W_V a")
    late, early = over_replicas(ratios["late"]), over_replicas(ratios["early"])
    return Evidence(verdict, late, early, [chart], note)


def _attention(trained: Concepts) -> Evidence:
    history = history_of(trained, GROWTH)
    own, values = (
        _speed_up(history, name, (200, 400), (0, 50)) for name in ("task_attention", "task_value")
    )
    verdict, note = judged(ATTENTION, {"late": own})
    chart = _growth_chart(history, "task_attention", "aᵀ W_Kᵀ W_Q a")
    return Evidence(verdict, over_replicas(own), over_replicas(values), [chart], note)


def _order(trained: Concepts) -> Evidence:
    leads, charts = [], []
    for regime in ("slow-embeddings", "slow-values"):
        history = history_of(trained, EMERGENCE + regime)
        geometry, retrieval = onset(history, "shared_concept"), onset(history, "retrieval")
        if not np.isfinite([geometry, retrieval]).all():
            raise NotApplicable(f"In '{regime}', some replica never reaches a cosine of {ONSET}.")
        leads.append(geometry - retrieval)
        series = [
            curve("geometry: word and label share b", history, "shared_concept"),
            curve("retrieval: n points to the labels", history, "retrieval"),
            Series(label="onset", y=[ONSET], role="reference"),
        ]
        title = f"Learned embeddings, with {regime.replace('-', ' ')}"
        charts.append(
            Chart(title=title, x_label="step", y_label="cosine", series=series, log_x=True)
        )
    verdict = passes(bool((leads[0] > 0).all() and (leads[1] < 0).all()))
    return Evidence(verdict, over_replicas(leads[0]), over_replicas(leads[1]), charts)


def _no_transfer(trained: Concepts) -> Evidence:
    study = trained.config.emergence
    histories = [
        trained.history[EMERGENCE + name]
        for name, regime in (study.regimes.items() if study else ())
        if (regime.start, regime.distribution) == ("random", "qa")
    ]
    if not histories:
        raise NotApplicable("It needs embeddings learned on questions, from a random start.")
    errors, questions, cosines = (
        np.array([history[name][-1] for history in histories])
        for name in ("error", "question_error", "task_token_cosine")
    )
    unaligned, note = judged(ALIGNMENT, {"cosine": np.abs(cosines).max(0)})
    verdict = all_of(unaligned, passes(bool((errors.mean(1) >= TRANSFER_ERROR).all())))
    found, null = (over_replicas(own.mean(0), 0, 1) for own in (errors, questions))
    return Evidence(verdict, found, null, note=note)


CLAIMS = (
    Claim(
        id="values-grow-then-slow",
        theory=THEORY,
        sentence="The value of a task vector, aᵀ W_V a, grows linearly at first and then slows.",
        measures="its slope over steps 400–800, against steps 0–10",
        control="the same for steps 10–20",
        rule=rule(VALUES),
        check=_values,
    ),
    Claim(
        id="attention-speeds-up-late",
        theory=THEORY,
        sentence="Attention to the task vector, aᵀ W_Kᵀ W_Q a, speeds up late in training.",
        measures="its slope over steps 200–400, against steps 0–50",
        control="the same for aᵀ W_V a",
        rule=rule(ATTENTION),
        check=_attention,
    ),
    Claim(
        id="rates-set-the-order",
        theory=THEORY,
        sentence="With learned embeddings, the rates decide if geometry or retrieval is first.",
        measures="steps by which retrieval comes before geometry, with slow embeddings",
        control="the same with slow values",
        rule="On every replica, the statistic is above 0 and the null is below 0.",
        check=_order,
    ),
    Claim(
        id="learned-embeddings-do-not-transfer",
        theory=THEORY,
        sentence="Embeddings learned on questions lack what word-label prompts need.",
        measures="error on word-label prompts",
        control="error on questions",
        rule=f"{rule(ALIGNMENT)} In each regime, the mean error is at least {TRANSFER_ERROR}.",
        check=_no_transfer,
    ),
)
