"""Claims about the trained layers. Queries evolve independently, so intervals are over features."""

import numpy as np
import torch

from taskvec import stats
from taskvec.theories.claim import (
    Claim,
    Evidence,
    NotApplicable,
    above,
    all_of,
    below,
    passes,
    reading,
)
from taskvec.theories.softmax import count_law
from taskvec.toys.softmax import dynamics
from taskvec.toys.softmax.runs import EARLY_STEP, SoftmaxConfig, reduced, sampled
from taskvec.toys.toy import Trained

Toy = Trained[SoftmaxConfig]


def _learning_times(run: dynamics.Trajectory) -> tuple[float, float]:
    """When the loss falls below 0.02 for feature 0, and on average for the others."""
    first, rest = run.first(run.loss[:, 0] < 0.02), run.first(run.loss[:, 1:].mean(1) < 0.02)
    if not first or not rest:
        raise NotApplicable("The loss did not fall to 0.02. Train longer, or on longer contexts.")
    return first, rest


def _rare_weights(scores: np.ndarray) -> np.ndarray:
    """For each rare query: A_k, B_k0, and the mean of its other B."""
    own, dominant = np.diag(scores)[1:], scores[1:, 0]
    return np.stack([own, dominant, (scores[1:].sum(1) - own - dominant) / (len(own) - 1)], axis=1)


def _concentrates(toy: Toy) -> Evidence:
    run = sampled(toy, "balanced")
    share, loss = stats.mean(run.on_target[-1]), stats.mean(run.loss[-1])
    return Evidence(
        all_of(above(share, 0.9), below(loss, 0.005)),
        share,
        stats.mean(run.on_target[0]),
        note=f"The final loss is {loss}.",
    )


CONCENTRATES = Claim(
    "attention-concentrates",
    "softmax",
    sentence="Attention concentrates on the demonstrations that share the query's key.",
    measures="attention on the query's own feature after training on balanced features",
    control="the same before training",
    rule="above 0.9, with a loss below 0.005",
    check=_concentrates,
)


def _count_response(toy: Toy) -> count_law.CountResponse:
    config = toy.config
    basis = torch.nn.functional.pad(config.features("balanced").basis.float(), (0, 1))
    absent = min(6, config.n_features - 1)
    keys = count_law.draw_keys(absent, stats.stream(config.seed, "count law"))

    def odds(query: int) -> np.ndarray:
        tokens = basis[np.insert(keys, keys.shape[-1], query, axis=-1)].flatten(0, 1)
        _, cache = toy.models["balanced"].run_with_cache(tokens)
        pattern = cache["blocks.0.attn.hook_pattern"][:, :, -1, :-1]
        return count_law.log_odds(pattern.unflatten(0, keys.shape[:2]).double().numpy(), keys == 0)

    return count_law.CountResponse(["the layer"], odds(0), odds(absent))


COUNT_LAW = reading(count_law.COUNT_LAW, _count_response)


def _follows_limit(toy: Toy) -> Evidence:
    if toy.config.balanced.method != "sgd":
        raise NotApplicable("The reduction describes plain gradient descent only.")
    limit = dynamics.balanced_phase_end(reduced(toy.config, "balanced"))
    found = dynamics.balanced_phase_end(sampled(toy, "balanced"))
    if not limit or not found:
        raise NotApplicable("Phase I did not end. Train the balanced run for longer.")
    return Evidence(
        passes(abs(found / limit - 1) < 0.15),
        stats.exact(found / limit),
        note=f"Phase I ends at time {found:g} in the layer, and at {limit:g} in the reduction.",
    )


FOLLOWS_LIMIT = Claim(
    "layer-follows-the-limit",
    "softmax",
    sentence="The layer, on finite contexts and batches, keeps to the reduced dynamics.",
    measures="length of phase I in the layer, over that in the reduction",
    control="none: the reference is the reduction",
    rule="within 15% of 1",
    check=_follows_limit,
)


def _dominant_first(toy: Toy) -> Evidence:
    run = sampled(toy, "imbalanced")
    dominant, rare = _learning_times(run)
    untouched = stats.mean(run.loss[np.searchsorted(run.time, dominant), 1:])
    first, rest = _learning_times(sampled(toy, "balanced"))
    return Evidence(
        all_of(passes(rare / dominant > 10), above(untouched, 0.45)),
        stats.exact(rare / dominant),
        stats.exact(rest / first),
        note=f"When the dominant feature is learned, the rare ones still have loss {untouched}.",
    )


DOMINANT_FIRST = Claim(
    "dominant-first",
    "softmax",
    sentence="The dominant feature is learned before the rare ones have begun.",
    measures="time to a loss of 0.02 for the rare features, over that for the dominant one",
    control="balanced features",
    rule="above 10, and the rare loss is still above 0.45 when the dominant one is learned",
    check=_dominant_first,
)


def _together(toy: Toy) -> Evidence:
    ratio, null = (np.divide(*_learning_times(sampled(toy, r))) for r in ("balanced", "imbalanced"))
    return Evidence(passes(0.7 <= ratio <= 1.4), stats.exact(ratio), stats.exact(null))


TOGETHER = Claim(
    "balanced-together",
    "softmax",
    sentence="Balanced features are all learned at the same time.",
    measures="time to a loss of 0.02 for feature 0, over that for the rest",
    control="imbalanced features",
    rule="between 0.7 and 1.4",
    check=_together,
)


def _suppressed(toy: Toy) -> Evidence:
    def ratio(run: str) -> stats.Estimate:
        history = toy.history[run]
        if EARLY_STEP not in history.steps or not history["bilinear"][-1].any():
            raise NotApplicable(f"The layer has not had {EARLY_STEP} updates. Train for longer.")
        weights = _rare_weights(history["bilinear"][history.steps.index(EARLY_STEP)])
        return stats.bootstrap(weights, lambda rows: -rows[:, 1].mean() / rows[:, 0].mean())

    found, null = ratio("imbalanced"), ratio("balanced")
    return Evidence(passes(found.value > 2 and null.value < 0.3), found, null)


SUPPRESSED = Claim(
    "dominant-key-suppressed",
    "softmax",
    sentence="In the layer too, rare queries begin by turning away from the dominant key.",
    measures=f"−mean B_k0 / mean A_k over the rare queries, at step {EARLY_STEP}",
    control="balanced features",
    rule="the value is above 2, and the null's below 0.3",
    check=_suppressed,
)


def _trace(toy: Toy) -> Evidence:
    weights = {run: _rare_weights(history["bilinear"][-1]) for run, history in toy.history.items()}
    if not all(rows.all() for rows in weights.values()):
        raise NotApplicable("Some weights have not moved. Train for longer.")
    found, null = (
        stats.bootstrap(weights[run], lambda rows: rows[:, 1].mean() / rows[:, 2].mean())
        for run in ("imbalanced", "balanced")
    )
    own, dominant, other = weights["imbalanced"].mean(0)
    note = f"A_k is {own:.3g}, B_k0 is {dominant:.3g}, and the other B are {other:.3g}."
    return Evidence(above(found, 5), found, null, note=note)


TRACE = Claim(
    "imbalance-leaves-a-trace",
    "softmax",
    sentence="After training, rare queries still score the dominant key far below other keys.",
    measures="mean B_k0 over the mean of the other B, for the rare queries",
    control="balanced features",
    rule="above 5",
    check=_trace,
)


def _rare_converge(toy: Toy) -> Evidence:
    share = sampled(toy, "imbalanced").on_target
    rare = stats.mean(share[-1, 1:])
    return Evidence(
        all_of(above(rare, 0.9), passes(share[-1, 0] > 0.9)),
        rare,
        stats.mean(share[0, 1:]),
        note=f"The dominant feature has {share[-1, 0]:.3f}.",
    )


RARE_CONVERGE = Claim(
    "rare-features-converge",
    "softmax",
    sentence="Rare features are learned too, in the end.",
    measures="attention of the rare queries on their own feature after training",
    control="the same before training",
    rule="above 0.9, as is the dominant feature's",
    check=_rare_converge,
)
