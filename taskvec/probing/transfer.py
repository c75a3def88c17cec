"""Every task's vector on every task."""

from collections.abc import Sequence
from typing import Any, Literal

import pandas as pd

from taskvec.engine import Engine, Model, Prompter, identify
from taskvec.errors import TaskvecError
from taskvec.probing.evaluation import own_protocol
from taskvec.progress import track
from taskvec.results import Heatmap, ModelInfo, Result, Section, Table
from taskvec.tasks import Task
from taskvec.vectors import Vector
from taskvec.vectors.extraction import extract
from taskvec.vectors.protocol import Protocol, Score, TaskSource
from taskvec.vectors.study import mark_each


class TransferMatrix(Result):
    """`scores[i][j]` is vector i, zero-shot, on task j's test pairs. Row 0 has no vector."""

    job: Literal["transfer"] = "transfer"
    model: ModelInfo
    settings: Protocol
    vectors: list[str]
    tasks: list[str]
    scores: list[list[Score]]

    @property
    def title(self) -> str:
        return f"Transfer between tasks in {self.model.name}"

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"vector": vector, "task": task, **score.row()}
            for vector, row in zip(self.vectors, self.scores, strict=True)
            for task, score in zip(self.tasks, row, strict=True)
        )

    def sections(self) -> list[Section]:
        heatmap = Heatmap(
            title="Each vector on each task",
            x_label="Task",
            y_label="Vector",
            value_label="Accuracy on test",
            values=[[score.accuracy for score in row] for row in self.scores],
            rows=self.vectors,
            columns=self.tasks,
        )
        return [Section("Scores", [Table(self.table), heatmap])]


def transfer_matrix(
    model: Model,
    tasks: Sequence[TaskSource],
    vectors: Sequence[Vector] | None = None,
    *,
    method: str = "difference",
    **settings: Any,
) -> TransferMatrix:
    """Score `vectors` on each of `tasks`. Without them, each task's is extracted by `method`."""
    if not isinstance(tasks, list | tuple) or not tasks:
        raise TaskvecError("Give the tasks as a list, with at least one in it.")
    loaded = [Task.load(task) for task in tasks]
    vectors = vectors or [extract(model, task, method, **settings) for task in loaded]
    for vector in vectors:
        vector.check(model)
    protocol = own_protocol(vectors[0], settings)
    if any(own_protocol(vector, settings) != protocol for vector in vectors):
        raise TaskvecError(
            "These vectors come from different seeds or templates, so they share no unseen test "
            "pairs. Extract them alike."
        )
    engine, prompter = Engine(model), Prompter(model, protocol.template)
    columns = []
    for task in track(loaded, "Tasks"):
        test = task.split(protocol.seed, shots=0).test[: protocol.n_test]
        episodes = [prompter.episode((), pair) for pair in test]
        columns.append(map(Score.of_marks, mark_each(engine, prompter, episodes, [None, *vectors])))
    return TransferMatrix(
        model=identify(model),
        settings=protocol,
        vectors=["none", *(vector.task or vector.method for vector in vectors)],
        tasks=[task.name for task in loaded],
        scores=[list(row) for row in zip(*columns, strict=True)],
    )
