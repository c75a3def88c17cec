"""The main job: extract a task's vector by each method, and score it beside the baselines."""

from collections import Counter
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from taskvec.engine import Engine, Episode, Marks, Model, generate, mark
from taskvec.errors import TaskvecError
from taskvec.probing.contexts import among
from taskvec.probing.result import Example, MethodScore, ProbeResult, TaskInfo
from taskvec.progress import track
from taskvec.storage import StrPath
from taskvec.tasks import Pair, Task
from taskvec.vectors import Vector
from taskvec.vectors.extraction import run_method, saved_ranking
from taskvec.vectors.head_effects import HeadRanking
from taskvec.vectors.methods import METHODS, method_names
from taskvec.vectors.protocol import Score, TaskSource, protocol_of
from taskvec.vectors.study import Study, mark_each

_EXAMPLES_EACH_WAY = 3


def probe(
    model: Model,
    task: TaskSource,
    methods: str | Sequence[str] | None = None,
    *,
    heads: HeadRanking | StrPath | None = None,
    memory: int | None = None,
    **settings: Any,
) -> ProbeResult:
    """Find where `model` keeps `task`, by each of `methods` (by default, all that it allows).

    `heads` is a ranking, or its folder, for `function` to reuse. `memory` is the most bytes to use
    beyond the weights. `settings` are those of `Protocol`, such as `shots`, `seed` and `template`.
    """
    task, protocol = Task.load(task), protocol_of(**settings)
    splits = task.split(protocol.seed, shots=protocol.shots)
    engine = Engine(model, memory=memory)
    allowed = [name for name, method in METHODS.items() if engine.network.has(method.site)]
    names = method_names(allowed if methods is None else methods)
    if not names:
        raise TaskvecError(f"Name at least one method: {', '.join(METHODS)}.")
    ranking = saved_ranking(heads, names)
    study = Study(engine, task.name, splits, protocol)
    test = splits.test[: protocol.n_test]

    # First, so that a prompt too long for the model is refused before the long work.
    few_shot_episodes = among(study.prompter, study.demonstration_sets, test)
    few_shot = mark(engine, study.prompter, few_shot_episodes)

    extractions, seconds = {}, {}
    for name in track(names, "Methods"):
        started = perf_counter()
        extractions[name] = run_method(study, name, ranking)
        seconds[name] = perf_counter() - started

    vectors = {name: extraction.vector for name, extraction in extractions.items()}
    controls = [vector.random(protocol.seed) for vector in vectors.values()]
    episodes = [study.prompter.episode((), pair) for pair in test]
    zero_shot, *marks = mark_each(
        engine, study.prompter, episodes, [None, *vectors.values(), *controls]
    )
    patched = dict(zip(names, marks, strict=False))
    examples = _examples(study, test, episodes, vectors, patched)
    commonest = Counter(pair.output for pair in splits.train).most_common(1)[0][0]

    return ProbeResult(
        model=study.model_info,
        task=TaskInfo(
            name=task.name,
            fingerprint=task.fingerprint,
            source=task.source,
            licence=task.licence,
            pairs=len(task),
        ),
        settings=protocol,
        test=Task(test).to_records(),
        zero_shot=Score.of_marks(zero_shot),
        few_shot=Score.of_marks(few_shot),
        commonest=_score_guesses(study, test, episodes, [commonest] * len(test)),
        copy_input=_score_guesses(study, test, episodes, [pair.input for pair in test]),
        methods={
            name: MethodScore(
                **dict(Score.of_marks(patched[name])),
                layer=extraction.vector.layer,
                labels=len(extraction.seen),
                supervised=METHODS[name].supervised,
                random=Score.of_marks(control),
                correct=patched[name].correct.tolist(),
                by_layer=extraction.by_layer,
                choices=extraction.choices,
                examples=examples[name],
                charts=extraction.charts,
            )
            for (name, extraction), control in zip(
                extractions.items(), marks[len(names) :], strict=True
            )
        },
        unknown_answers=sum(
            any(map(study.prompter.is_unknown, episode.answers[0].tokens)) for episode in episodes
        ),
        few_shot_tokens=study.prompter.pieces(study.few_shot[0].tokens),
        zero_shot_tokens=study.prompter.pieces(episodes[0].prompt),
        seconds=seconds,
        vectors=vectors,
    )


def _score_guesses(
    study: Study, test: Sequence[Pair], episodes: Sequence[Episode], guesses: Sequence[str]
) -> Score:
    """A baseline that needs no model."""
    correct, first_token = [], []
    for pair, episode, guess in zip(test, episodes, guesses, strict=True):
        text = study.prompter.text((), pair.input) + study.prompter.template.answer(guess)
        said = study.prompter.tokens(text)[len(episode.prompt) :]
        correct.append(guess in pair.outputs)
        first_token.append(any(said[: len(a.opening)] == a.opening for a in episode.answers))
    return Score.of(correct, first_token)


def _examples(
    study: Study,
    test: Sequence[Pair],
    episodes: Sequence[Episode],
    vectors: Mapping[str, Vector],
    marks: Mapping[str, Marks],
) -> dict[str, list[Example]]:
    """The first few test queries that each vector gets right, and wrong, with what was said."""
    shown = [
        (name, int(index))
        for name in vectors
        for outcome in (marks[name].correct, ~marks[name].correct)
        for index in np.flatnonzero(outcome)[:_EXAMPLES_EACH_WAY]
    ]
    edits = {"": [], **{name: vector.edits() for name, vector in vectors.items()}}
    runs = list(dict.fromkeys([*shown, *(("", index) for _, index in shown)]))
    prompts = [episodes[index].prompt for _, index in runs]
    longest = max(len(episodes[index].answers[0].tokens) for _, index in runs)
    generated = generate(
        study.engine, study.prompter, prompts, [edits[n] for n, _ in runs], max_tokens=longest + 1
    )
    said = dict(zip(runs, map(study.prompter.continued, prompts, generated), strict=True))
    examples: dict[str, list[Example]] = {name: [] for name in vectors}
    for name, index in shown:
        examples[name].append(
            Example(
                input=test[index].input,
                expected=test[index].outputs,
                zero_shot=said["", index].strip(),
                patched=said[name, index].strip(),
                correct=bool(marks[name].correct[index]),
            )
        )
    return examples
