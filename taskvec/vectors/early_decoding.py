"""Early decoding: what the model would say if it stopped at each layer (Merullo et al. 2024)."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd
import torch
from jaxtyping import Float, Int
from torch import Tensor

from taskvec import stats
from taskvec.engine import Engine, Model, Prompter, Request, identify, logit_lens
from taskvec.errors import TaskvecError
from taskvec.results import Chart, ModelInfo, Result, Section, Series, Table
from taskvec.tasks import Pair, Template
from taskvec.vectors.vector import Vector


class EarlyDecoding(Result):
    """The top token after each layer, and the rank (from 1) of each tracked token."""

    job: Literal["decode"] = "decode"
    model: ModelInfo
    prompt: str
    bos: bool
    patch: str | None
    top: list[str]
    ranks: dict[str, list[int]]

    @property
    def title(self) -> str:
        return f"Early decoding in {self.model.name}"

    @property
    def table(self) -> pd.DataFrame:
        ranks = {f"rank of {token!r}": ranks for token, ranks in self.ranks.items()}
        return pd.DataFrame({"layer": range(len(self.top)), "top token": self.top, **ranks})

    def sections(self) -> list[Section]:
        series = [
            Series(label=repr(token), x=range(len(ranks)), y=[1 / rank for rank in ranks])
            for token, ranks in self.ranks.items()
        ]
        return [Section("By layer", [Table(self.table, repr(self.prompt)), _chart(series)])]


def early_decode(
    model: Model,
    prompt: str,
    track: Sequence[str] = (),
    *,
    vector: Vector | None = None,
    bos: bool = True,
) -> EarlyDecoding:
    """Decode the last position of `prompt` after every layer, perhaps under a vector.

    `track` lists tokens, with their leading space; by default, the last three to come out on top.
    """
    engine, prompter = Engine(model), Prompter(model, Template(bos=bos))
    if vector is not None:
        vector.check(model)
    request = Request(prompter.tokens(prompt), vector.edits() if vector else ())
    logits = logit_lens(engine, engine.read([request], "resid_post")[0])
    top = logits.argmax(-1).tolist()
    tracked: list[int] = []
    for text in [track] if isinstance(track, str) else track:
        if len(tokens := prompter.encode(text)) != 1:
            pieces = [prompter.decode([token]) for token in tokens]
            raise TaskvecError(f"{text!r} is not one token but {pieces}. Track one of those.")
        tracked += tokens
    tracked = tracked or list(dict.fromkeys(reversed(top)))[2::-1]
    ranks = _ranks(logits, torch.tensor(tracked)).T.tolist()
    return EarlyDecoding(
        model=identify(model),
        prompt=prompt,
        bos=bos,
        patch=str(vector) if vector else None,
        top=[prompter.decode([token]) for token in top],
        ranks={prompter.decode([t]): row for t, row in zip(tracked, ranks, strict=True)},
    )


def argument_and_answer(
    engine: Engine, prompter: Prompter, prompts: Sequence[tuple[Sequence[Pair], Pair]]
) -> Chart:
    """The mean reciprocal rank, by layer, of the query's first token and of its answer's."""
    episodes = [
        prompter.episode(shown, Pair(query.input, (query.input, query.output)))
        for shown, query in prompts
    ]
    requests = [Request(e.prompt + e.answers[1].opening[:-1]) for e in episodes]
    reciprocal = []
    for episode, states in zip(episodes, engine.read(requests, "resid_post"), strict=True):
        tokens = torch.tensor([answer.opening[-1] for answer in episode.answers])
        reciprocal.append(1 / _ranks(logit_lens(engine, states), tokens))
    by_layer = torch.stack(reciprocal).permute(2, 1, 0)
    return _chart(
        [
            Series.of(label, range(engine.n_layers), [stats.mean(row) for row in rows])
            for label, rows in zip(["argument", "answer"], by_layer, strict=True)
        ]
    )


def _ranks(
    logits: Float[Tensor, "layer vocab"], tokens: Int[Tensor, "token"]
) -> Int[Tensor, "layer token"]:
    return 1 + (logits[:, None] > logits[:, tokens, None]).sum(-1)


def _chart(series: Sequence[Series]) -> Chart:
    return Chart(
        title="Early decoding",
        x_label="Layer",
        y_label="Reciprocal rank",
        series=series,
        y_range=(0, 1),
    )
