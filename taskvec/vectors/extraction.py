"""From a model and a task to a vector."""

from typing import Any

from taskvec.engine import Engine, Model
from taskvec.errors import TaskvecError
from taskvec.storage import StrPath
from taskvec.tasks import Task
from taskvec.vectors.head_effects import HeadRanking
from taskvec.vectors.methods import METHODS, function, method_names
from taskvec.vectors.protocol import TaskSource, protocol_of
from taskvec.vectors.study import Extraction, Study
from taskvec.vectors.vector import Vector


def extract(
    model: Model,
    task: TaskSource,
    method: str = "difference",
    *,
    layer: int | None = None,
    heads: HeadRanking | StrPath | None = None,
    memory: int | None = None,
    **settings: Any,
) -> Vector:
    """The task's vector by one method: the same one that `probe` scores.

    `layer` fixes the layer, which is otherwise chosen on dev. `heads` is a ranking, or its folder,
    for `function` to reuse. `settings` are those of `Protocol`: `shots`, `seed`, `template`, ….
    """
    [name] = method_names(method)
    ranking = saved_ranking(heads, [name])
    study = Study.of(Engine(model, memory=memory), Task.load(task), protocol_of(**settings), layer)
    return run_method(study, name, ranking).vector


def saved_ranking(heads: HeadRanking | StrPath | None, methods: list[str]) -> HeadRanking | None:
    if heads is not None and "function" not in methods:
        raise TaskvecError("A head ranking is used only by the method 'function'. Ask for it too.")
    return heads if heads is None or isinstance(heads, HeadRanking) else HeadRanking.load(heads)


def run_method(study: Study, name: str, ranking: HeadRanking | None = None) -> Extraction:
    if not study.engine.network.has(METHODS[name].site):
        raise TaskvecError(
            f"The method '{name}' needs the site {METHODS[name].site} in every layer, and this "
            "model lacks it. Use another method."
        )
    return function(study, ranking) if name == "function" else METHODS[name].run(study)
