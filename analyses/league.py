"""Which method recovers most of few-shot accuracy? Runs the league, and writes its page.

python analyses/league.py [configs/league.yaml]

Each model and group of tasks is a sweep, so finished cells are kept.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from pages import markdown

import taskvec as tv
from taskvec import stats
from taskvec.configs import Settings, read_config
from taskvec.storage import write_whole

UNTRAINED = ("state", "difference", "function")
OPENING = """# The league table

Written by `python analyses/league.py`, from `configs/league.yaml`: default settings, seed {seed}.
The methods were shaped on the development tasks, and their constants set on GPT-2's dev pairs. The
held-out tasks had no part in that, though `adjective-comparative` shares its inputs with
`adjective-superlative`.

A task's row has whole-answer test accuracy with its 95% interval. The means below it cover the
tasks where few-shot beats the baselines; † marks the others. *Shortfall* is how far a method stays
under few-shot, and 0 where it is above. *Seconds* are medians of wall time on one thread of a busy
AMD EPYC, so compare them only with each other. `state`, which runs first, pays for the shared
few-shot prompts."""


class Config(Settings):
    models: tuple[str, ...]
    development: tuple[str, ...]
    held_out: tuple[str, ...]
    methods: tuple[str, ...]
    seed: int
    out: Path
    page: Path


def probes(config: Config, model: str, group: str) -> list[tv.ProbeResult]:
    tasks = getattr(config, group)
    grid = {"models": [model], "tasks": tasks, "methods": config.methods, "seeds": [config.seed]}
    sweep = tv.sweep(grid, out=config.out / Path(model).name / group)
    return [sweep.open(task=task) for task in tasks]


def shortfall(result: tv.ProbeResult, *methods: str) -> float:
    return max(0, result.few_shot.accuracy - max(result.methods[m].accuracy for m in methods))


def table(results: list[tv.ProbeResult], methods: tuple[str, ...]) -> str:
    rows = {}
    for result in results:
        scores = {"zero-shot": result.zero_shot, "few-shot": result.few_shot, **result.methods}
        name = f"{result.task.name}{'' if result.learns_in_context else ' †'}, n={len(result.test)}"
        rows[name] = {
            method: "{:.2f} [{:.2f}, {:.2f}]".format(score.accuracy, *score.interval)
            for method, score in scores.items()
        }
    able = [result for result in results if result.learns_in_context]
    summaries = {
        "**Mean accuracy**": lambda m: f"{np.mean([r.methods[m].accuracy for r in able]):.2f}",
        "**Recovered**": lambda m: "{:.2f} [{:.2f}, {:.2f}]".format(
            *list(stats.mean([r.recovered(m) for r in able]).model_dump().values())[:3]
        ),
        "**Shortfall**": lambda m: f"{np.mean([shortfall(r, m) for r in able]):.3f}",
        "Labels": lambda m: f"{np.median([r.methods[m].labels for r in results]):.0f}",
        "Seconds": lambda m: f"{np.median([r.seconds[m] for r in results]):.0f}",
    }
    rows |= {name: {m: summary(m) for m in methods} for name, summary in summaries.items()}
    few_shot = np.mean([r.few_shot.accuracy for r in able])
    rows["**Mean accuracy**"]["few-shot"] = f"{few_shot:.2f}"
    frame = pd.DataFrame.from_dict(rows, orient="index")[["zero-shot", "few-shot", *methods]]
    return markdown(["Task", *frame], frame.fillna("").to_records())


def targets(results: list[tv.ProbeResult]) -> dict[str, str]:
    able = [result for result in results if result.learns_in_context]

    def mean(measure) -> float:
        return float(np.mean([measure(result) for result in able]))

    supervised = max(mean(lambda r, m=m: r.methods[m].accuracy) for m in ("learned", "gated"))
    return {
        "Tasks": str(len(able)),
        "`distilled` recovers": f"{mean(lambda r: r.recovered('distilled')):.2f}",
        "Its shortfall": f"{mean(lambda r: shortfall(r, 'distilled')):.3f}",
        "Least shortfall of `state`, `difference`, `function`": (
            f"{min(mean(lambda r, m=m: shortfall(r, m)) for m in UNTRAINED):.3f}"
        ),
        "The same, picking one for each task on test": (
            f"{mean(lambda r: shortfall(r, *UNTRAINED)):.3f}"
        ),
        "Better of `learned`, `gated`, less few-shot": (
            f"{supervised - mean(lambda r: r.few_shot.accuracy):+.2f}"
        ),
    }


def main() -> None:
    config = read_config(sys.argv[1] if sys.argv[1:] else "configs/league.yaml", Config)
    runs = [(config.models[0], "development"), *((model, "held_out") for model in config.models)]
    results = {
        f"{Path(model).name}, {group.replace('_', '-')} tasks": probes(config, model, group)
        for model, group in runs
    }
    summary = {title: targets(each) for title, each in results.items()}
    columns = list(next(iter(summary.values())))
    rows = [[title, *row.values()] for title, row in summary.items()]
    parts = [OPENING.format(seed=config.seed), markdown(["", *columns], rows)]
    parts += [f"## {title}\n\n{table(each, config.methods)}" for title, each in results.items()]
    figure = config.page.parent / "figures" / f"{config.development[0]}.png"
    next(iter(results.values()))[0].plot().figure.savefig(figure, dpi=110)
    write_whole(config.page, "\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
