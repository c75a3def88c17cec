"""Relabel one demonstration from a to b. One descent step then predicts that the logits move by
α K(x_q, x_i) W (w_b − w_a): more for similar inputs, and along the labels' embeddings.

A head that copies labels by similarity passes too, so this tests the form of one step only.
"""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from numpy import ndarray
from torch import Tensor

from taskvec import stats
from taskvec.engine import unembedding
from taskvec.results import Chart, Series
from taskvec.theories.categorical.words import category_tokens
from taskvec.theories.claim import Claim, Evidence, NotApplicable, above, passes
from taskvec.theories.line_prompts import line_prompts
from taskvec.theories.subject import AuditedModel
from taskvec.toys.categorical.data import Episodes
from taskvec.toys.categorical.runs import CategoricalConfig
from taskvec.toys.toy import Trained

PROBES = ("the query itself", "same category", "another category")
_PROMPTS = 100


@dataclass(frozen=True, eq=False)
class Relabelled:
    """`shift` is the change in logit(b) − logit(a). `spillover` is the correlation of the other
    words' changes with the prediction, for the pair (a, b) and for an unused pair."""

    shift: Float[ndarray, "prompt probe"]
    spillover: Float[ndarray, "prompt 2"]


def _relabelled(
    change: Float[Tensor, "prompt probe word"],
    W: Float[Tensor, "word e"],
    pairs: ndarray,
    bystanders: list[ndarray],
) -> Relabelled:
    """Each row of `pairs` is a, b and an unused pair; `bystanders` are words that label nothing."""
    shift, spillover = [], []
    for moved, (a, b, *unused), others in zip(change, pairs, bystanders, strict=True):
        predicted = (W[[b, unused[1]]] - W[[a, unused[0]]]) @ W.T
        shift.append(moved[:, b] - moved[:, a])
        spillover.append(torch.cat([moved[1:2], predicted])[:, others].corrcoef()[0, 1:])
    # Logits that do not move at all correlate with nothing.
    return Relabelled(torch.stack(shift).numpy(), torch.stack(spillover).nan_to_num().numpy())


def in_language_model(subject: AuditedModel) -> Relabelled:
    lines, categories = subject.measure(line_prompts), subject.measure(category_tokens, 4)
    rng, words = stats.stream(subject.seed, "relabelling"), lines.words
    words = words[~np.isin(words, np.concatenate(categories))]
    requests, pairs = [], []
    for _ in range(_PROMPTS):
        # Labels come from the words of even rank, and spillover is measured on the others.
        names, pair = np.split(rng.choice(np.arange(0, len(words), 2), 8, replace=False), 2)
        drawn = np.array([rng.choice(tokens, 4, replace=False) for tokens in categories])
        order, place, query = rng.permutation(8), rng.integers(9), drawn[0, 2]
        keys, labels = drawn[:, :2].ravel()[order], words[names].repeat(2)[order]
        requests += [
            lines.request(np.insert(keys, place, probe), np.insert(labels, place, label), query)
            for probe in (query, drawn[0, 3], drawn[rng.integers(1, 4), 3])
            for label in words[pair[:2]]
        ]
        pairs.append(pair)
    logits = subject.engine.run(requests, logits=lambda logits, _: logits[:, words]).logits
    change = logits.unflatten(0, (_PROMPTS, len(PROBES), 2)).diff(dim=2)[:, :, 0]
    W = unembedding(subject.engine)[words].float().cpu()
    return _relabelled(change, W, np.array(pairs), [np.arange(1, len(words), 2)] * _PROMPTS)


@torch.no_grad()
def in_toy(toy: Trained[CategoricalConfig]) -> Relabelled:
    """One RBF block on quadrants, where the category is the quadrant."""
    # In float32, the pull of a far input rounds to exactly 0.
    model, rng = (
        deepcopy(toy.models["rbf-1"]).double(),
        stats.stream(toy.config.seed, "relabelling"),
    )
    episodes = toy.config.episodes("quadrants", _PROMPTS, "relabelling").to(torch.float64)
    classes = rng.random((_PROMPTS, len(model.W))).argsort(1)
    query, nearby = episodes.x[:, -1], episodes.x[:, 0].abs() * episodes.x[:, -1].sign()

    def logits(probe: Tensor, label: ndarray) -> Tensor:
        x, labels = episodes.x.clone(), episodes.labels.clone()
        x[:, 0], labels[:, 0] = probe, torch.from_numpy(label)
        return model(Episodes(x, labels, episodes.truth).tokens())[:, -1]

    change = [logits(x, classes[:, 1]) - logits(x, classes[:, 0]) for x in (query, nearby, -nearby)]
    return _relabelled(torch.stack(change, dim=1), model.W, classes[:, :4], list(classes[:, 4:]))


def _by_similarity(measured: Relabelled) -> Evidence:
    shifts = [stats.mean(column) for column in measured.shift.T]
    positive, gaps = (measured.shift > 0).mean(0).min(), -np.diff(measured.shift)
    ordered = (gaps.mean(0) > 3 * gaps.std(0, ddof=1) / np.sqrt(len(gaps))).all()
    chart = Chart(
        kind="bars",
        title="Relabelling one demonstration from a to b",
        x_label="its input",
        y_label="change in logit(b) − logit(a)",
        series=[Series.of("change", PROBES, shifts)],
    )
    note = f"For the query itself it is {shifts[0]}. The least share above 0 is {positive:.0%}."
    return Evidence(passes(positive > 0.9 and ordered), shifts[1], shifts[2], [chart], note)


def _spills_over(measured: Relabelled) -> Evidence:
    # A narrow random network has a little spillover by chance, and no pull towards the label.
    if (pulled := (measured.shift[:, 1] > 0).mean()) < 0.75:
        raise NotApplicable(f"Relabelling pulls the answer in only {pulled:.0%} of the prompts.")
    found, null = measured.spillover.T
    return Evidence(above(stats.mean(found - null), 0.1), stats.mean(found), stats.mean(null))


BY_SIMILARITY = Claim(
    "relabelling-follows-a-kernel",
    "categorical",
    sentence="A demonstration pulls the answer to its label, the more so the nearer its input.",
    measures="change in logit(b) − logit(a) on relabelling an input of the query's category",
    control="an input of another category",
    rule="positive in over 90% of prompts; and larger, by 3 standard errors, for the query "
    "itself than for its category, and for its category than for another",
    check=_by_similarity,
)

SPILLS_OVER = Claim(
    "relabelling-spills-over",
    "categorical",
    sentence="The pull is along the labels' embeddings, so it moves similar words too.",
    measures="correlation of the other words' change in logit with W (w_b − w_a)",
    control="an unused pair of labels in place of a and b",
    rule="above the null's by more than 0.1",
    check=_spills_over,
)
