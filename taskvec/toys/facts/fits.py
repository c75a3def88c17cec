"""Training the facts toy, and what is measured on the way."""

from functools import cache
from pathlib import Path
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import cross_entropy

from taskvec.geometry import cosine
from taskvec.stats import stream
from taskvec.storage import StrPath, write_whole
from taskvec.toys.facts.config import FactsConfig
from taskvec.toys.facts.decoder import EMBEDDING, build_decoder, model_files
from taskvec.toys.facts.world import Sequences, World
from taskvec.toys.toy import Fit, Trained

DECODER = "decoder"
MEASURED_PROMPTS = 128


def fits(config: FactsConfig) -> dict[str, Fit]:
    world = World(config)
    model = build_decoder(world)

    def loss(step: int) -> Float[Tensor, ""]:
        logits, targets = [], []
        for kind, count in config.mix:
            if count:
                batch = world.draw(kind, count, stream(config.seed, "train", kind, step))
                places = torch.cat([batch.answers, batch.answers + 1])
                logits.append(_logits(model, batch.ids, places).flatten(0, 1))
                targets.append(batch.ids[:, places].flatten())
        return cross_entropy(torch.cat(logits), torch.cat(targets))

    @cache
    def test(kind: str) -> Sequences:
        return world.draw(kind, MEASURED_PROMPTS, stream(config.seed, "test", kind))

    def measure() -> dict[str, Tensor]:
        right, related = score(model, world, test("pairs"))
        return {
            "accuracy_by_shots": right.double().mean(0),
            "right_relation_by_shots": related.double().mean(0),
            "question_accuracy": score(model, world, test("questions"))[0].double().mean(),
            **_geometry(model.get_input_embeddings().weight, world),
        }

    fit = Fit(
        model,
        loss,
        config.optimization,
        rates={EMBEDDING: config.embedding_rate},
        measure=measure,
        measure_at={*range(0, config.optimization.steps, config.measure_every), *config.snapshots},
        snapshot_at=config.snapshots,
    )
    return {DECODER: fit}


@torch.no_grad()
def score(
    model: Any, world: World, sequences: Sequences
) -> tuple[Bool[Tensor, "sequence answer"], Bool[Tensor, "sequence answer"]]:
    """Whether the likeliest token is the answer, and whether it is any answer of that relation.

    In `pairs`, answer j has seen j demonstrations.
    """
    given = _logits(model, sequences.ids, sequences.answers).argmax(-1)
    wanted = sequences.ids[:, sequences.answers]
    first, width = int(world.labels[0, 0]), world.labels.shape[1]
    return given == wanted, (given - first) // width == (wanted - first) // width


def _logits(
    model: Any, ids: Int[Tensor, "sequence pos"], places: Int[Tensor, "place"]
) -> Float[Tensor, "sequence place token"]:
    """The predictions of the tokens at `places`."""
    return model(ids[:, :-1], logits_to_keep=places - 1, use_cache=False).logits


def _geometry(rows: Float[Tensor, "token d_model"], world: World) -> dict[str, Tensor]:
    """Centred cosines: of a word with its label, of a relation's name with its labels' mean, and
    of a label with the mean of its relation's other labels."""
    words, labels = rows[world.entities], rows[world.facts]
    centres = labels.mean(1)
    tasks, names = centres - centres.mean(0), rows[world.relations]
    own = labels - centres[:, None]
    answers = rows[world.labels] - centres.mean(0)
    return {
        "shared_concept": cosine(words - words.mean(0), own).mean(),
        "task_token_cosine": cosine(names - names.mean(0), tasks).mean(),
        "label_task_cosine": cosine(answers, answers.sum(1, keepdim=True) - answers).mean(),
    }


def files(trained: Trained[FactsConfig], step: int | None = None) -> dict[str, bytes]:
    """`model/` and `tasks/`, at the end of training or at one of the config's `snapshots`."""
    world = World(trained.config)
    model = trained.models[DECODER] if step is None else trained.model_at(DECODER, step)
    return {
        **{f"model/{name}": content for name, content in model_files(model, world).items()},
        **{f"tasks/{task.name}.json": task.to_json().encode() for task in world.tasks()},
    }


def export(trained: Trained[FactsConfig], folder: StrPath, step: int | None = None) -> Path:
    """Write `files` into a folder that has none of them yet, and return the model's path."""
    for name, content in files(trained, step).items():
        write_whole(Path(folder) / name, content, overwrite=False)
    return Path(folder).expanduser() / "model"
