"""What a probe found, and its report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import BaseModel, Field

from taskvec.results import (
    Block,
    Chart,
    Heatmap,
    ModelInfo,
    Result,
    Section,
    Series,
    Table,
    Text,
    Tokens,
)
from taskvec.vectors import Vector, files
from taskvec.vectors.protocol import Protocol, Score


class TaskInfo(BaseModel, frozen=True):
    name: str
    fingerprint: str
    source: str
    licence: str
    pairs: int


class Example(BaseModel, frozen=True):
    input: str
    expected: tuple[str, ...]
    zero_shot: str
    patched: str
    correct: bool


class MethodScore(Score):
    """A vector's test score, with `correct` for each test pair and `random` as its control.

    `labels` counts the labelled pairs that the method saw. `by_layer` is on dev.
    """

    layer: int | None
    labels: int
    supervised: bool
    random: Score
    correct: list[bool]
    by_layer: dict[int, Score]
    choices: dict[str, Any]
    examples: list[Example]
    charts: Sequence[Annotated[Chart | Heatmap, Field(discriminator="kind")]]


class ProbeResult(Result):
    """Each method's test score beside the baselines. `vectors[method]` is its vector.

    `seconds` includes shared work (the few-shot means) in the first method that needs it.
    """

    job: Literal["probe"] = "probe"
    model: ModelInfo
    task: TaskInfo
    settings: Protocol
    zero_shot: Score
    few_shot: Score
    commonest: Score
    copy_input: Score
    methods: dict[str, MethodScore]
    test: list[dict[str, Any]]
    unknown_answers: int
    few_shot_tokens: list[str]
    zero_shot_tokens: list[str]
    seconds: dict[str, float]
    vectors: dict[str, Vector] = Field(default={}, exclude=True)

    @property
    def baselines(self) -> dict[str, Score]:
        return {
            "zero-shot": self.zero_shot,
            "commonest answer": self.commonest,
            "copy the input": self.copy_input,
        }

    @property
    def learns_in_context(self) -> bool:
        """Whether few-shot accuracy's whole interval lies above every baseline's and control's."""
        rivals = [*self.baselines.values(), *(method.random for method in self.methods.values())]
        return self.few_shot.interval[0] > max(score.interval[1] for score in rivals)

    def recovered(self, method: str) -> float | None:
        """The share of few-shot's gain over zero-shot that the vector brings back."""
        if not self.learns_in_context:
            return None
        floor = self.zero_shot.accuracy
        return (self.methods[method].accuracy - floor) / (self.few_shot.accuracy - floor)

    @property
    def title(self) -> str:
        return f"{self.task.name} in {self.model.name}"

    @property
    def table(self) -> pd.DataFrame:
        references = {"few-shot": self.few_shot, **self.baselines}
        rows = [{"method": name, **score.row()} for name, score in references.items()]
        rows[0]["labels"] = self.settings.shots
        for name, score in self.methods.items():
            extras = {"layer": score.layer, "labels": score.labels, "random": score.random.accuracy}
            rows.append(
                {"method": name, **score.row(), **extras, "recovered": self.recovered(name)}
            )
        columns = ["method", "layer", "accuracy", "interval", "first_token", "n", "labels"]
        table = pd.DataFrame(rows, columns=[*columns, "random", "recovered"])
        return table.astype({"layer": "Int64", "labels": "Int64", "recovered": float})

    def sections(self) -> list[Section]:
        prompts = [
            Tokens(
                "Vectors are read here", self.few_shot_tokens, _last(self.few_shot_tokens, "read")
            ),
            Tokens(
                "and patched in here",
                self.zero_shot_tokens,
                _last(self.zero_shot_tokens, "patched"),
            ),
        ]
        summary: list[Block] = [
            *self._warnings(),
            Table(self._narrow_table(), self._legend()),
            *self._charts(),
        ]
        return [
            Section("Test scores", summary),
            Section("The prompts", prompts),
            *map(self._method_section, self.methods),
        ]

    def attachments(self) -> dict[str, bytes]:
        return {
            f"{name}.safetensors": files.encode(vector) for name, vector in self.vectors.items()
        }

    def with_attachments(self, folder: Path) -> Self:
        paths = {name: folder / f"{name}.safetensors" for name in self.methods}
        vectors = {name: Vector.load(file) for name, file in paths.items() if file.exists()}
        return self.model_copy(update={"vectors": vectors})

    def _warnings(self) -> list[Text]:
        warnings = []
        if not self.learns_in_context:
            warnings.append(
                f"There is nothing to extract: few-shot accuracy ({self.few_shot.accuracy:.2f}) is "
                "not clearly above the baselines. Try more shots, more pairs, another template or "
                "a larger model."
            )
        if self.unknown_answers:
            warnings.append(
                f"{self.unknown_answers} of the {len(self.test)} test answers hold words outside "
                "this model's vocabulary, and count as wrong."
            )
        return [Text(warning, warning=True) for warning in warnings]

    def _narrow_table(self) -> pd.DataFrame:
        """`table`, short enough for a terminal of 80 columns."""
        scores = [self.few_shot, *self.baselines.values(), *self.methods.values()]
        table = self.table.drop(columns=["interval", "n"])
        names = {"commonest answer": "commonest", "copy the input": "copy input"}
        return table.replace({"method": names}).assign(accuracy=[x.estimate for x in scores])

    def _legend(self) -> str:
        supervised = [name for name, score in self.methods.items() if score.supervised]
        return (
            f"n = {len(self.test)} test pairs. "
            "accuracy: the whole answer, with its 95% interval. first_token: the usual first token "
            "of that answer, which a model may spell otherwise. labels: labelled pairs seen. "
            "random: accuracy with a random vector of the same norm. recovered: share of "
            "few-shot's gain over zero-shot."
        ) + (f" Trained on labels: {', '.join(supervised)}." if supervised else "")

    def _charts(self) -> list[Chart]:
        levels = [
            self.few_shot.level("few-shot", "reference"),
            self.zero_shot.level("zero-shot", "null"),
        ]
        curves = [
            Series.of(name, list(score.by_layer), [s.estimate for s in score.by_layer.values()])
            for name, score in self.methods.items()
            if score.by_layer
        ]
        names, scores = list(self.methods), self.methods.values()
        bars = [
            Series.of("vector", names, [score.estimate for score in scores]),
            Series.of("random vector", names, [score.random.estimate for score in scores], "null"),
        ]
        by_layer = Chart(
            title="Where the task can be patched in",
            x_label="Layer",
            y_label="Accuracy on dev (levels: on test)",
            series=[*curves, *levels],
            y_range=(0, 1),
        )
        by_method = Chart(
            kind="bars",
            title="Each method's vector, zero-shot",
            x_label="Method",
            y_label="Accuracy on test",
            series=[*bars, *levels],
            y_range=(0, 1),
        )
        return [by_layer, by_method] if curves else [by_method]

    def _method_section(self, name: str) -> Section:
        score = self.methods[name]
        blocks: list[Block] = []
        if vector := self.vectors.get(name):
            blocks.append(
                Text(f"{vector.operation.capitalize()} at {vector.hook}, at the last prompt token.")
            )
        if heads := score.choices.get("heads"):
            blocks.append(Text(f"Heads (layer.head), strongest first: {', '.join(heads)}."))
        rows = [
            (
                e.input,
                " / ".join(e.expected),
                e.zero_shot,
                e.patched,
                "right" if e.correct else "wrong",
            )
            for e in score.examples
        ]
        columns = ["input", "expected", "without the vector", "with it", "marked"]
        examples = Table(pd.DataFrame(rows, columns=columns), "The first right and wrong answers.")
        return Section(name, [*blocks, examples, *score.charts])


def _last(tokens: Sequence[str], label: str) -> dict[int, str]:
    return {len(tokens) - 1: label}
