"""The construction as a few-shot classifier, beside a linear probe fitted to each context."""

import torch
from numpy import ndarray
from sklearn.datasets import load_digits

from taskvec import stats
from taskvec.results import Chart, Series
from taskvec.stats import share
from taskvec.theories.claim import Claim, Evidence, NotApplicable, above
from taskvec.toys.categorical import data
from taskvec.toys.categorical.classifier import fit_steps, probe_accuracy, standardised
from taskvec.toys.categorical.data import Episodes
from taskvec.toys.categorical.runs import CategoricalConfig
from taskvec.toys.toy import Trained

RULE = "the interval of its difference from the probe's, paired by episode, is above −0.03"
_BLOCKS = (1, 2, 3)
_EPISODES = 256


def against_probe(train: Episodes, test: Episodes, seed: int, title: str) -> Evidence:
    """Step sizes are learned on `train`. The verdict is about three linear blocks on `test`."""
    probe, chance = probe_accuracy(test), 1 / test.truth.shape[-1]
    if probe.mean() < chance + 0.2:
        raise NotApplicable(
            f"A linear probe gets {probe.mean():.2f}, and chance is {chance:.2f}: "
            "these features hold too little to match."
        )
    accuracy: dict[str, list[ndarray]] = {}
    for kernel in ("linear", "softmax"):
        models = [fit_steps(train, n_blocks, kernel, seed) for n_blocks in _BLOCKS]
        with torch.no_grad():
            accuracy[kernel] = [test.accuracy(model.logits(test)).numpy() for model in models]
    chart = Chart(
        title=title,
        x_label="blocks",
        y_label="accuracy",
        series=[
            *(Series.of(k, _BLOCKS, list(map(share, rows))) for k, rows in accuracy.items()),
            Series(label="linear probe", y=[probe.mean()], role="reference"),
        ],
    )
    best, gap = accuracy["linear"][-1], stats.mean(accuracy["linear"][-1] - probe)
    rows = (f"{k}: " + ", ".join(f"{x.mean():.3f}" for x in row) for k, row in accuracy.items())
    note = f"The difference is {gap}. At 1, 2, 3 blocks, {'; '.join(rows)}."
    return Evidence(above(gap, -0.03), share(best), share(probe), [chart], note)


def on_held_out_classes(
    features: ndarray, labels: ndarray, seed: int, title: str, *, shots: int
) -> Evidence:
    """Learn on classes 0 to 4, and test on five-way episodes of the others."""
    rng, seen = stats.stream(seed, "held-out classes"), labels < 5
    train, test = (
        data.from_features(
            features[rows], labels[rows], _EPISODES, rng, ways=5, shots=shots, queries=2
        )
        for rows in (seen, ~seen)
    )
    return against_probe(standardised(train), standardised(test), seed, title)


def _clusters(toy: Trained[CategoricalConfig]) -> Evidence:
    rng = stats.stream(toy.config.seed, "clusters")
    train, test = data.clusters(_EPISODES, rng), data.clusters(_EPISODES, rng)
    return against_probe(train, test, toy.config.seed, "Noisy clusters")


CLUSTERS = Claim(
    "matches-a-probe-on-clusters",
    "categorical",
    sentence="Three blocks match a linear probe, on clusters hidden under correlated noise.",
    measures="five-way, ten-shot accuracy of three linear blocks",
    control="logistic regression, fitted to each context",
    rule=RULE,
    check=_clusters,
)


def _digits(toy: Trained[CategoricalConfig]) -> Evidence:
    pixels, digits = load_digits(return_X_y=True)
    return on_held_out_classes(pixels, digits, toy.config.seed, "The digits 5 to 9", shots=10)


DIGITS = Claim(
    "matches-a-probe",
    "categorical",
    sentence="Three blocks match a linear probe on real features, for classes never trained on.",
    measures="ten-shot accuracy on the handwritten digits 5 to 9, with steps learned on 0 to 4",
    control="logistic regression, fitted to each context",
    rule=RULE,
    check=_digits,
)
