"""Whether a language model needs more layers to recall a rare key when another key is frequent.

Recall is regression on one-hot keys, so κ is the largest key count over the smallest. Layers
that do gradient descent slow down on the rarest key as κ grows. A softmax lookup does not.
"""

import numpy as np
import torch
from jaxtyping import Bool, Int
from numpy import ndarray

from taskvec import stats
from taskvec.engine import final_states, unembedding
from taskvec.progress import track
from taskvec.results import Chart, Series
from taskvec.theories.claim import Claim, Evidence, NotApplicable, above
from taskvec.theories.line_prompts import line_prompts
from taskvec.theories.subject import AuditedModel

_LINES, _CONDITIONS = 24, (1, 4, 16)
_CONTEXTS, _QUERIES = 50, 8
_LEAST_ACCURACY = 0.2


def settling_depth(on_top: Bool[ndarray, "... layer"]) -> Int[ndarray, "..."]:
    """How many layers it takes for the answer to come top and stay; one more than all, if never."""
    return on_top.shape[-1] + 1 - np.cumprod(on_top[..., ::-1], axis=-1).sum(-1)


def _depths(subject: AuditedModel, condition: int, *, null: bool) -> Int[ndarray, "context query"]:
    """Pair 0 takes the place of the first κ pairs, or in the null, only its label does.

    Every cell has the same words in the same order, and asks for the last pairs, seen once.
    """
    lines, rng = subject.measure(line_prompts), stats.stream(subject.seed, "recall")
    filled = np.where(np.arange(_LINES) < condition, 0, np.arange(_LINES))
    asked, requests, candidates = np.arange(_LINES - _QUERIES, _LINES), [], []
    for _ in range(_CONTEXTS):
        (keys, labels), order = np.split(lines.draw(2 * _LINES, rng), 2), rng.permutation(_LINES)
        shown = (keys if null else keys[filled])[order], labels[filled][order]
        requests += [lines.request(*shown, query) for query in keys[asked]]
        candidates.append(labels)
    states = final_states(subject.engine, subject.engine.read(requests, "resid_post"))
    rows = unembedding(subject.engine)[np.array(candidates)].float().cpu()
    logits = torch.einsum("cqld,cwd->cqlw", states.unflatten(0, (_CONTEXTS, _QUERIES)), rows)
    logits += subject.model.b_U.detach()[np.array(candidates)].float().cpu()[:, None, None]
    return settling_depth(logits.argmax(-1).numpy() == asked[:, None])


def _depth_grows(subject: AuditedModel) -> Evidence:
    n_layers, even = subject.engine.n_layers, _depths(subject, 1, null=False)
    if (accuracy := np.mean(even <= n_layers)) < _LEAST_ACCURACY:
        raise NotApplicable(f"The model recalls {accuracy:.0%} of the labels even at κ = 1.")
    found, null = (
        np.stack(
            [even, *(_depths(subject, k, null=null) for k in track(_CONDITIONS[1:], "Recall"))]
        )
        for null in (False, True)
    )

    def slopes(depths: ndarray) -> ndarray:
        return np.polyfit(np.log2(_CONDITIONS), depths.mean(-1), 1)[0]

    def curve(depths: ndarray) -> list[stats.Estimate]:
        return [stats.mean(cell.mean(-1)) for cell in depths]

    def accuracies(depths: ndarray) -> str:
        return ", ".join(f"{share:.2f}" for share in np.mean(depths <= n_layers, axis=(1, 2)))

    chart = Chart(
        title="Layers needed to recall a key that was seen once",
        x_label="κ: lines filled by another pair",
        y_label=f"layers ({n_layers + 1} if wrong)",
        series=[
            Series.of("frequent key and label", _CONDITIONS, curve(found)),
            Series.of("frequent label only", _CONDITIONS, curve(null), "null"),
        ],
        log_x=True,
    )
    excess = stats.bootstrap(slopes(found - null), np.mean)
    note = (
        f"Less the null's, the slope is {excess}. Accuracy at κ = 1, 4, 16: {accuracies(found)}; "
        f"in the null: {accuracies(null)}."
    )
    statistic, control = (stats.bootstrap(slopes(depths), np.mean) for depths in (found, null))
    return Evidence(above(excess, 0), statistic, control, [chart], note)


DEPTH_GROWS = Claim(
    "depth-grows-with-condition",
    "depth",
    sentence="The depth needed to recall a rare key grows with κ, the ratio of the keys' counts.",
    measures="layers for each doubling of κ, until the logit lens keeps the right label on top",
    control="the frequent label under distinct keys, so that κ is 1",
    rule="the interval of the slope less the null's, resampling whole contexts, is above 0",
    check=_depth_grows,
)
