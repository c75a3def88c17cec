"""Claims about the trained classifiers. Losses are in nats; differences are paired by prompt."""

from functools import lru_cache

import numpy as np
import torch
from numpy import ndarray

from taskvec import stats
from taskvec.results import Chart, Series
from taskvec.theories.claim import Claim, Evidence, above, all_of, below, passes
from taskvec.toys.categorical.data import Episodes
from taskvec.toys.categorical.descent import KERNELS
from taskvec.toys.categorical.runs import DEPTHS, CategoricalConfig, Problem
from taskvec.toys.toy import Trained

Toy = Trained[CategoricalConfig]


@lru_cache(maxsize=2)
def _test(config: CategoricalConfig, problem: Problem) -> Episodes:
    return config.episodes(problem, config.test_prompts, "test")


@torch.no_grad()
def _nll(toy: Toy, name: str, problem: Problem = "quadrants", **options: bool) -> ndarray:
    test = _test(toy.config, problem)
    parts = (test[start : start + 128] for start in range(0, len(test), 128))
    return torch.cat([p.nll(toy.models[name].logits(p, **options)) for p in parts]).numpy()


def _by_depth(toy: Toy, problem: Problem, losses: dict[str, list[ndarray]]) -> Chart:
    test = _test(toy.config, problem)
    counts, floor = (test.nll(z).mean().item() for z in (test.count_logits(), test.truth.log()))
    return Chart(
        title=f"Loss against depth, on {problem}",
        x_label="blocks",
        y_label="negative log-likelihood",
        series=[
            *(
                Series.of(name, DEPTHS, list(map(stats.mean, rows)))
                for name, rows in losses.items()
            ),
            Series(label="label counts", y=[counts], role="null"),
            Series(label="true probabilities", y=[floor], role="reference"),
        ],
    )


def _listed(losses: dict[str, list[ndarray]]) -> str:
    rows = (f"{k}: " + ", ".join(f"{x.mean():.3f}" for x in row) for k, row in losses.items())
    return f"At {', '.join(map(str, DEPTHS))} blocks, {'; '.join(rows)}."


def _depth_helps(toy: Toy) -> Evidence:
    losses: dict[str, list[ndarray]] = {k: [_nll(toy, f"{k}-{n}") for n in DEPTHS] for k in KERNELS}
    gains = [stats.mean(losses[kernel][0] - losses[kernel][1]) for kernel in ("rbf", "softmax")]
    return Evidence(
        all_of(*(above(gain, 0.03) for gain in gains)),
        min(gains, key=lambda gain: gain.value),
        charts=[_by_depth(toy, "quadrants", losses)],
        note=_listed(losses),
    )


DEPTH_HELPS = Claim(
    "a-second-step-helps",
    "categorical",
    sentence="A second block lowers the loss on quadrants.",
    measures="the loss of one block less that of two: the smaller of the RBF and softmax gains",
    control="see cross-attention-brings-the-gain",
    rule="above 0.03 for both kernels",
    check=_depth_helps,
)


def _cross_attention(toy: Toy) -> Evidence:
    one = _nll(toy, "softmax-1")
    gain = stats.mean(one - _nll(toy, "no-cross-attention", cross_attention=False))
    verdict = all_of(above(gain, -0.02), below(gain, 0.02))
    return Evidence(verdict, gain, stats.mean(one - _nll(toy, "softmax-4")))


CROSS_ATTENTION = Claim(
    "cross-attention-brings-the-gain",
    "categorical",
    sentence="Without cross-attention, four blocks are no better than one.",
    measures="the gain of four softmax blocks over one, with the expected embedding frozen",
    control="the gain with cross-attention",
    rule="within 0.02 of 0",
    check=_cross_attention,
)


def _kernel_matters(toy: Toy) -> Evidence:
    def least_gap(kernel: str) -> stats.Estimate:
        gaps = (stats.mean(_nll(toy, f"{kernel}-{n}") - _nll(toy, f"rbf-{n}")) for n in DEPTHS)
        return min(gaps, key=lambda gap: gap.low)

    gap = least_gap("linear")
    return Evidence(above(gap, 0.2), gap, least_gap("softmax"))


KERNEL_MATTERS = Claim(
    "the-kernel-matters",
    "categorical",
    sentence="On quadrants, the linear kernel is much worse than the RBF kernel.",
    measures="the linear kernel's loss less the RBF kernel's, at the depth where they are closest",
    control="the softmax kernel in the linear one's place",
    rule="above 0.2",
    check=_kernel_matters,
)


def _bumps(toy: Toy) -> Evidence:
    losses = {"softmax": [_nll(toy, f"bumps-{depth}", "bumps") for depth in DEPTHS]}
    test, (one, _, four) = _test(toy.config, "bumps"), losses["softmax"]
    gain, null = stats.mean(one - four), stats.mean(one - test.nll(test.count_logits()).numpy())
    return Evidence(
        above(gain, 0.05), gain, null, [_by_depth(toy, "bumps", losses)], _listed(losses)
    )


BUMPS = Claim(
    "depth-helps-on-bumps",
    "categorical",
    sentence="Depth lowers the loss on bumps too.",
    measures="the gain of four softmax blocks over one",
    control="the gain of counting the labels, over one block",
    rule="above 0.05",
    check=_bumps,
)


def _needs_data(toy: Toy) -> Evidence:
    counts = sorted(toy.config.free_prompts)
    losses = {side: [_nll(toy, f"{side}-{n}") for n in counts] for side in ("constrained", "free")}
    few, many = (stats.mean(losses["free"][i] - losses["constrained"][i]) for i in (0, -1))
    chart = Chart(
        title="One descent step, against a freely trained layer",
        x_label="training prompts",
        y_label="negative log-likelihood",
        series=[
            Series.of(side, counts, list(map(stats.mean, rows))) for side, rows in losses.items()
        ],
        log_x=True,
    )
    return Evidence(all_of(above(few, 0.3), below(many, 0.03)), few, many, [chart])


NEEDS_DATA = Claim(
    "free-weights-need-more-data",
    "categorical",
    sentence="A freely trained layer needs far more prompts than the construction to do as well.",
    measures="the free layer's loss less the construction's, with the fewest training prompts",
    control="with the most",
    rule="above 0.3, and the null below 0.03",
    check=_needs_data,
)


def _finds_kernel(toy: Toy) -> Evidence:
    counts = toy.config.free_prompts
    many, few = (toy.models[f"free-{n}"].QK.detach() for n in (max(counts), min(counts)))
    cosine = (many[:2, :2].trace() / many[:2, :2].norm() / np.sqrt(2)).item()
    null = (few[:2, :2].trace() / few[:2, :2].norm() / np.sqrt(2)).item()
    return Evidence(passes(cosine > 0.95), stats.exact(cosine), stats.exact(null))


FINDS_KERNEL = Claim(
    "free-weights-find-the-kernel",
    "categorical",
    sentence="Given enough prompts, the free layer learns the construction's kernel.",
    measures="cosine between the identity and the inputs' block of the key-query matrix",
    control="the layer trained on the fewest prompts",
    rule="above 0.95",
    check=_finds_kernel,
)


def _learns_embeddings(toy: Toy) -> Evidence:
    names, true = ("learned-embeddings", "guessed-embeddings"), _nll(toy, "softmax-2")
    learned, guessed = (stats.mean(_nll(toy, name) - true) for name in names)
    return Evidence(below(learned, 0.05), learned, guessed)


LEARNS_EMBEDDINGS = Claim(
    "embeddings-can-be-learned",
    "categorical",
    sentence="The class embeddings can be learned along with the step sizes.",
    measures="loss of two blocks that learn W from a random start, less that with the true W",
    control="the random W, kept fixed",
    rule="below 0.05",
    check=_learns_embeddings,
)
