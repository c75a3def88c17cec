"""The exact causal effect of every attention head (Todd et al. 2024).

On a prompt whose labels are shuffled, a head's effect is the rise in the probability of the right
first token when its output at the last position is replaced by its mean on clean prompts.
"""

import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from taskvec import stats
from taskvec.engine import Edit, Engine, Episode, Model, log_likelihood, same_weights
from taskvec.errors import TaskvecError
from taskvec.progress import track
from taskvec.results import Block, Heatmap, ModelInfo, Result, Section, Table, Text
from taskvec.tasks import Pair, Task
from taskvec.vectors.protocol import Protocol, TaskSource, protocol_of
from taskvec.vectors.study import Study, inputs_of, with_shuffled_labels

# Enough prompts to fill a pass with one layer's heads.
_PROMPTS_AT_ONCE = 32


class HeadRanking(Result):
    """Every head's mean effect, as layers × heads, with half the width of its 95% interval.

    Several tasks weigh equally. `seen_inputs` has, for each, the inputs whose labels were used.
    `same_first_token` names the tasks whose dev answers all begin alike.
    """

    job: Literal["heads"] = "heads"
    model: ModelInfo
    settings: Protocol
    effects: list[list[float]]
    margins: list[list[float]]
    effects_by_task: dict[str, list[list[float]]]
    seen_inputs: dict[str, list[str]]
    same_first_token: tuple[str, ...] = ()

    def is_of(self, model: ModelInfo) -> bool:
        return self.model.n_layers == model.n_layers and same_weights(self.model, model)

    def top(self, count: int | None = 10) -> list[tuple[int, int]]:
        """The (layer, head) of the strongest heads, or of all, strongest first."""
        table = self.table[:count]
        return list(zip(table["layer"].tolist(), table["head"].tolist(), strict=True))

    @property
    def title(self) -> str:
        return f"Attention heads of {self.model.name} on {', '.join(self.effects_by_task)}"

    @property
    def table(self) -> pd.DataFrame:
        count = self.settings.head_prompts * len(self.effects_by_task)
        rows = [
            (layer, head, effect, (effect - margin, effect + margin), count)
            for layer, row in enumerate(zip(self.effects, self.margins, strict=True))
            for head, (effect, margin) in enumerate(zip(*row, strict=True))
        ]
        table = pd.DataFrame(rows, columns=["layer", "head", "effect", "interval", "n"])
        return table.sort_values("effect", ascending=False, kind="stable", ignore_index=True)

    def heatmap(self, task: str | None = None) -> Heatmap:
        return Heatmap(
            title="Causal effect of each head" + (f": {task}" if task else ""),
            x_label="Head",
            y_label="Layer",
            value_label="Rise in the answer's probability",
            values=self.effects_by_task[task] if task else self.effects,
            signed=True,
        )

    def sections(self) -> list[Section]:
        meaning = Text(
            "A head's effect is the rise in the probability of the right first token, on prompts "
            "with shuffled labels, when that head alone is given its mean output on clean prompts. "
            "Intervals are over prompts, and are not corrected for picking the strongest heads."
        )
        warnings = [
            Text(
                f"The answers of {task} all start with the same token. Its effects are about that "
                "token, and not about the rest of the answer.",
                warning=True,
            )
            for task in self.same_first_token
        ]
        strongest: list[Block] = [*warnings, Table(self.table[:10]), meaning, self.heatmap()]
        sections = [Section("The strongest heads", strongest)]
        if len(self.effects_by_task) > 1:
            sections.append(Section("By task", list(map(self.heatmap, self.effects_by_task))))
        return sections


def heads(
    model: Model,
    tasks: TaskSource | Sequence[TaskSource],
    *,
    prompts: int = 25,
    memory: int | None = None,
    **settings: Any,
) -> HeadRanking:
    """The exact effect of every head, on one task or pooled over several.

    `prompts` is the number of shuffled prompts for each task; `settings` are those of `Protocol`.
    """
    protocol = protocol_of(head_prompts=prompts, **settings)
    sources = [tasks] if isinstance(tasks, str | Task | os.PathLike) else tasks
    loaded = [Task.load(source) for source in sources]
    if not loaded or len({task.name for task in loaded}) < len(loaded):
        raise TaskvecError("Give at least one task, and each task a name of its own.")
    engine = Engine(model, memory=memory)
    return rank_heads([Study.of(engine, task, protocol) for task in loaded])


def rank_heads(studies: Sequence[Study]) -> HeadRanking:
    means, margins, seen = {}, [], {}
    for study in track(studies, "Tasks"):
        prompts = shuffled_prompts(study)
        episodes = [study.prompter.episode(shown, query) for shown, query in prompts]
        effects = causal_effects(study.engine, episodes, study.few_shot_heads).double().numpy()
        means[study.task] = effects.mean(0)
        margins.append(stats.margin(effects))
        used = inputs_of(pair for shown, query in prompts for pair in (*shown, query))
        seen[study.task] = sorted(used | study.demonstrated)
    return HeadRanking(
        model=studies[0].model_info,
        settings=studies[0].protocol,
        effects=np.mean(list(means.values()), axis=0).tolist(),
        margins=(np.linalg.norm(margins, axis=0) / len(studies)).tolist(),
        effects_by_task={task: effects.tolist() for task, effects in means.items()},
        seen_inputs=seen,
        same_first_token=tuple(
            study.task
            for study in studies
            if len({episode.answers[0].opening for episode in study.dev_episodes}) == 1
        ),
    )


def shuffled_prompts(study: Study) -> list[tuple[Sequence[Pair], Pair]]:
    """Fresh demonstrations with shuffled labels, and a query, all from train."""
    protocol = study.protocol
    random = stats.stream(protocol.seed, "head prompts")
    prompts: list[tuple[Sequence[Pair], Pair]] = []
    for number in range(protocol.head_prompts):
        drawn = random.choice(len(study.train), protocol.shots + 1, replace=False)
        query, *shown = (study.train[index] for index in drawn)
        prompts.append((with_shuffled_labels(tuple(shown), protocol.seed, "heads", number), query))
    return prompts


def causal_effects(
    engine: Engine, episodes: Sequence[Episode], means: Float[Tensor, "layer head d_head"]
) -> Float[Tensor, "episode layer head"]:
    layers, count = means.shape[:2]
    alone = torch.eye(count)[..., None]
    patches = [
        [Edit("z", layer, means[layer], "blend", weight=alone[head])]
        for layer in range(layers)
        for head in range(count)
    ]
    cases = [[], *patches]
    probabilities = []
    for start in track(range(0, len(episodes), _PROMPTS_AT_ONCE), "Patching heads"):
        some = episodes[start : start + _PROMPTS_AT_ONCE]
        prompts = [episode.prompt for episode in some for _ in cases]
        targets = [episode.answers[0].opening for episode in some for _ in cases]
        likelihoods = log_likelihood(engine, prompts, targets, cases * len(some))
        probabilities.append(likelihoods.exp().view(len(some), -1))
    clean, patched = torch.cat(probabilities).tensor_split([1], dim=1)
    return (patched - clean).view(len(episodes), layers, count)
