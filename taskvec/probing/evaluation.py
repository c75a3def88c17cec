"""Putting a vector that you have to any task, in any context, at any strength."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import pandas as pd

from taskvec.engine import Engine, Model, Prompter, generate, identify
from taskvec.errors import TaskvecError, unknown
from taskvec.probing.contexts import SENTENCES, among, score_in_sentences
from taskvec.results import Chart, ModelInfo, Result, Section, Series, Table
from taskvec.tasks import Task, Template
from taskvec.vectors import Vector
from taskvec.vectors.protocol import Protocol, Score, TaskSource, protocol_of
from taskvec.vectors.study import draw_demonstrations, mark_each, with_shuffled_labels

Context = Literal["zero-shot", "few-shot", "shuffled", "natural"]


class Evaluation(Result):
    """A vector's score at each strength, beside no vector and a random one of the same norm."""

    job: Literal["evaluate"] = "evaluate"
    model: ModelInfo
    task: str
    vector: str
    context: str
    split: Literal["dev", "test"]
    settings: Protocol
    without: Score
    strengths: list[float]
    scores: list[Score]
    random: list[Score]

    @property
    def title(self) -> str:
        return f"{self.task} in {self.model.name}: {self.context}, on {self.split} pairs"

    @property
    def table(self) -> pd.DataFrame:
        rows = [{"patch": "none", "strength": 0.0, **self.without.row()}]
        for label, scores in {"vector": self.scores, "random": self.random}.items():
            for strength, score in zip(self.strengths, scores, strict=True):
                rows.append({"patch": label, "strength": strength, **score.row()})
        return pd.DataFrame(rows)

    def sections(self) -> list[Section]:
        swept = len(self.strengths) > 1
        x: Any = self.strengths if swept else [f"{self.strengths[0]:g}"]
        chart = Chart(
            kind="lines" if swept else "bars",
            title=f"{self.task}, {self.context}",
            x_label="Strength",
            y_label=f"Accuracy on {self.split}",
            series=[
                Series.of("vector", x, [score.estimate for score in self.scores]),
                Series.of("random vector", x, [score.estimate for score in self.random], "null"),
                self.without.level("no vector", "reference"),
            ],
            y_range=(0, 1),
        )
        return [Section("Scores", [Table(self.table, self.vector.partition("\n")[0]), chart])]


def evaluate(
    model: Model,
    vector: Vector,
    task: TaskSource,
    context: Context = "zero-shot",
    *,
    demonstrations: TaskSource | None = None,
    sentences: Sequence[str] = SENTENCES,
    strengths: Sequence[float] | None = None,
    transfer: bool = False,
    **settings: Any,
) -> Evaluation:
    """Score `vector` on the test pairs of `task`; a sweep over `strengths`, being a choice, on dev.

    The query stands alone, after `few-shot` demonstrations, after demonstrations with `shuffled`
    labels, or in `natural` `sentences`. `demonstrations` names another task to draw them from.
    The template and seed are the vector's own unless given, so its test pairs stay unseen.
    """
    if context not in get_args(Context):
        raise unknown("context", context, get_args(Context))
    if demonstrations is not None and context == "natural":
        raise TaskvecError("Natural sentences have no demonstrations. Leave one of them out.")
    if strengths is not None and not len(strengths):
        raise TaskvecError("Give at least one strength.")
    vector.check(model, transfer=transfer)
    context = "few-shot" if demonstrations is not None and context == "zero-shot" else context
    task, protocol = Task.load(task), own_protocol(vector, settings)
    engine, prompter = Engine(model), Prompter(model, protocol.template)
    splits = task.split(protocol.seed, shots=0)
    queries = splits.test[: protocol.n_test] if strengths is None else splits.dev[: protocol.n_dev]
    scaled = [vector] if strengths is None else [strength * vector for strength in strengths]
    control = vector.random(protocol.seed)
    controls = [control] if strengths is None else [strength * control for strength in strengths]
    vectors = [None, *scaled, *controls]

    described: str = context
    if context == "natural":
        scores = [score_in_sentences(engine, prompter, sentences, queries, v) for v in vectors]
    else:
        sets: Any = [()]
        if context != "zero-shot":
            source = task if demonstrations is None else Task.load(demonstrations)
            sets = _demonstration_sets(source, protocol, {q.input for q in queries}, context)
            described += f" demonstrations of {source.name}"
        marks = mark_each(engine, prompter, among(prompter, sets, queries), vectors)
        scores = list(map(Score.of_marks, marks))
    return Evaluation(
        model=identify(model),
        task=task.name,
        vector=str(vector),
        context=described,
        split="test" if strengths is None else "dev",
        settings=protocol,
        without=scores[0],
        strengths=[1.0] if strengths is None else list(strengths),
        scores=scores[1 : 1 + len(scaled)],
        random=scores[1 + len(scaled) :],
    )


def own_protocol(vector: Vector, settings: dict[str, Any]) -> Protocol:
    return protocol_of(**{"template": vector.template, "seed": vector.seed, **settings})


def _demonstration_sets(source: Task, protocol: Protocol, asked: set[str], context: str) -> Any:
    train = source.split(protocol.seed, shots=protocol.shots).train
    unasked = [pair for pair in train if pair.input not in asked]
    if len(unasked) < protocol.shots:
        raise TaskvecError(f"{source.name} has too few pairs besides the queries. Use fewer shots.")
    sets = draw_demonstrations(unasked, protocol)
    if context == "shuffled":
        return [with_shuffled_labels(shown, protocol.seed, i) for i, shown in enumerate(sets)]
    return sets


def patch(
    model: Model,
    vector: Vector,
    queries: str | Sequence[str],
    *,
    template: Template | str | None = None,
    max_tokens: int = 8,
    transfer: bool = False,
) -> pd.DataFrame:
    """The greedy answer to each query, up to a newline, without the vector and with it.

    Queries go in the vector's own template; `"{input}{output}"` sends them as they are.
    """
    vector.check(model, transfer=transfer)
    queries = [queries] if isinstance(queries, str) else list(queries)
    prompter = Prompter(model, template or vector.template)
    prompts = [prompter.prompt((), query) for query in queries] * 2
    edits = [own for own in ((), vector.edits()) for _ in queries]
    generated = generate(Engine(model), prompter, prompts, edits, max_tokens=max_tokens)
    said = [text.strip() for text in map(prompter.continued, prompts, generated)]
    half = len(queries)
    return pd.DataFrame({"query": queries, "without": said[:half], "with": said[half:]})
