"""The `categorical-text` toy: the descent form of a language model, against a transformer."""

import numpy as np
import pandas as pd
import torch
from numpy import ndarray

from taskvec import stats
from taskvec.results import Chart, Section, Series, Table, Text
from taskvec.theories.claim import Claim, Evidence, NotApplicable, below
from taskvec.toys.categorical.corpus import Corpus, TextConfig, fits, window_losses
from taskvec.toys.toy import Toy, Trained


@torch.no_grad()
def _held_out(toy: Trained[TextConfig]) -> dict[str, ndarray]:
    parts = Corpus.of(toy.config).held_out.split(toy.config.batch)
    return {
        name: torch.cat([window_losses(model, part) for part in parts]).numpy()
        for name, model in toy.models.items()
    }


def _unigram(corpus: Corpus) -> ndarray:
    counts = corpus.train.bincount(minlength=corpus.tokenizer.get_vocab_size()) + 1
    return -(counts / counts.sum()).log()[corpus.held_out[:, 1:]].mean(1).numpy()


def _nears_transformer(toy: Trained[TextConfig]) -> Evidence:
    losses, unigram = _held_out(toy), _unigram(Corpus.of(toy.config))
    if below(stats.mean(losses["transformer"] - unigram), -0.1) != "holds":
        raise NotApplicable(
            "The transformer does no better than token frequencies. Train longer, or on more text."
        )
    gap, null = (stats.mean(losses[k] - losses["transformer"]) for k in ("descent-mlp", "descent"))
    chart = Chart(
        kind="bars",
        title="Loss on the held-out tenth of the text",
        x_label="",
        y_label="nats a token",
        series=[
            Series.of("model", list(losses), list(map(stats.mean, losses.values()))),
            Series(label="token frequencies", y=[unigram.mean()], role="null"),
        ],
    )
    return Evidence(below(gap, 0.1), gap, null, [chart])


def _sections(toy: Trained[TextConfig]) -> list[Section]:
    corpus, losses = Corpus.of(toy.config), _held_out(toy)
    rows = [
        {
            "model": name,
            "held-out loss": stats.mean(losses[name]),
            **(counts := model.parameter_counts()),
            "all": sum(counts.values()),
        }
        for name, model in toy.models.items()
    ]
    caption = f"Parameters. Token frequencies alone give a loss of {np.mean(_unigram(corpus)):.3f}."
    prompt = corpus.tokenizer.decode(corpus.held_out[0, :8].tolist())
    samples = [Text(f"{name}: {model.generate(prompt)}") for name, model in toy.models.items()]
    return [
        Section("Loss and size", [Table(pd.DataFrame(rows), caption)]),
        Section("Samples, after eight held-out tokens", samples),
    ]


TOY = Toy(TextConfig, fits, _sections)

CLAIMS = (
    Claim(
        "descent-nears-a-transformer",
        "categorical",
        sentence="One descent step with an MLP models text almost as well as a transformer layer.",
        measures="its held-out loss less the transformer's, in nats a token",
        control="the descent step without the MLP",
        rule="the interval, paired by window of text, is below 0.1",
        check=_nears_transformer,
    ),
)
