"""Train a toy, and check its theory's claims on it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, Self

from pydantic import PrivateAttr

from taskvec.configs import as_yaml, merged, read_yaml, validated
from taskvec.errors import TaskvecError, unknown
from taskvec.progress import track
from taskvec.results import Section
from taskvec.storage import StrPath, discard_result, locked, result_folder, write_whole
from taskvec.theories.findings import Findings
from taskvec.toys.checkpoint import FOLDER, Checkpoint, checkpoint_file
from taskvec.toys.config import ToyConfig
from taskvec.toys.toy import History, Trained
from taskvec.toys.trainer import restore_toy, train_toy

# Each module has `TOY`, a `Toy`, and `CLAIMS`, a sequence of `Claim[Trained]`.
TOYS = {
    "concepts": "taskvec.theories.concepts.toy",
    "facts": "taskvec.theories.facts",
    "softmax": "taskvec.theories.softmax.toy",
    "depth": "taskvec.theories.depth.toy",
    "categorical": "taskvec.theories.categorical.toy",
    "categorical-text": "taskvec.theories.categorical.text_toy",
}

CONFIG_FILE = f"{FOLDER}/config.yaml"

Source = StrPath | Mapping[str, Any] | ToyConfig


class Training(Findings):
    """A trained toy with its verdicts. `models` and `history` are keyed by the models' names."""

    job: Literal["train"] = "train"
    _trained: Trained[Any] = PrivateAttr()

    @property
    def trained(self) -> Trained[Any]:
        return self._trained

    @property
    def models(self) -> Mapping[str, Any]:
        return self.trained.models

    @property
    def history(self) -> Mapping[str, History]:
        return self.trained.history

    def sections(self) -> list[Section]:
        summary, *claims = super().sections()
        return [summary, *_module(self.trained.config.toy).TOY.sections(self.trained), *claims]

    def attachments(self) -> dict[str, bytes]:
        config = self.trained.config
        files = {CONFIG_FILE: as_yaml(config).encode()}
        for name, model in self.models.items():
            state = Checkpoint(model.state_dict(), {}, self.history[name])
            files[checkpoint_file(name)] = state.encode(config)
        return {**files, **_module(config.toy).TOY.files(self.trained)}

    def with_attachments(self, folder: Path) -> Self:
        self._trained = load_toy(folder)
        return self


def train(
    toy: Source,
    *,
    seed: int | None = None,
    out: StrPath | None = None,
    overwrite: bool = False,
    **overrides: Any,
) -> Training:
    """Train a toy and check its theory's claims on it.

    `toy` is a built-in name, a YAML file, a mapping or a config; `overrides` change its keys.
    With `out`, checkpoints and the result are saved there, and an unfinished run resumes.
    `overwrite` discards whatever run the folder holds.
    """
    config = toy_config(toy, **overrides, **({} if seed is None else {"seed": seed}))
    if out is None:
        return _checked(train_toy(_module(config.toy).TOY, config))
    with _reserved(out, config, overwrite=overwrite) as folder:
        result = _checked(train_toy(_module(config.toy).TOY, config, folder))
        result.save(folder, overwrite=True)
    return result


def fit_toy(
    toy: Source, *, out: StrPath | None = None, overwrite: bool = False, **overrides: Any
) -> Trained[Any]:
    """Train a toy without checking its claims, as a study of many settings does.

    With `out`, a second call picks up from the checkpoints, and so costs nothing once they end.
    """
    config = toy_config(toy, **overrides)
    if out is None:
        return train_toy(_module(config.toy).TOY, config)
    with _reserved(out, config, overwrite=overwrite) as folder:
        return train_toy(_module(config.toy).TOY, config, folder)


def load_toy(folder: StrPath) -> Trained[Any]:
    """The toy that `train` saved in `folder`."""
    path = Path(folder).expanduser()
    if not (path / CONFIG_FILE).is_file():
        raise TaskvecError(f"{path} holds no trained toy. Give the folder that 'train' wrote.")
    config = toy_config(path / CONFIG_FILE)
    return restore_toy(_module(config.toy).TOY, config, path)


def toy_config(source: Source, /, **overrides: Any) -> ToyConfig:
    """The validated config of a built-in toy, of a YAML file or of a mapping."""
    where = "the settings"
    if isinstance(source, ToyConfig):
        values = source.model_dump()
    elif isinstance(source, Mapping):
        values = dict(source)
    elif isinstance(source, str) and (source in TOYS or not _names_a_file(source)):
        values = {"toy": source}
    else:
        values, where = read_yaml(source), os.fspath(source)
    values = merged(values, overrides)
    if "toy" not in values:
        raise TaskvecError(f"In {where}: add the key 'toy', one of {', '.join(sorted(TOYS))}.")
    return validated(values, _module(str(values["toy"])).TOY.config, source=where)


def _names_a_file(text: str) -> bool:
    return bool(Path(text).suffix) or len(Path(text).parts) > 1 or Path(text).is_file()


def _module(toy: str) -> ModuleType:
    if toy not in TOYS:
        raise unknown("toy", toy, TOYS)
    return import_module(TOYS[toy])


def _checked(trained: Trained[Any]) -> Training:
    config = trained.config
    result = Training(
        subject=f"the {config.toy} toy",
        settings=config.model_dump(mode="json"),
        claims=[claim.run(trained) for claim in track(_module(config.toy).CLAIMS, "Claims")],
    )
    result._trained = trained
    return result


@contextmanager
def _reserved(out: StrPath, config: ToyConfig, *, overwrite: bool) -> Iterator[Path]:
    """Hold `out` for this run. Its config file marks the folder as one that the run may fill."""
    folder = result_folder(out, overwrite=overwrite)
    marker = folder / CONFIG_FILE
    outputs = (folder / name for name in ("report.html", "model", "tasks"))
    if not (overwrite or marker.exists()) and (taken := [x for x in outputs if x.exists()]):
        raise TaskvecError(f"{taken[0]} already exists. Choose another folder, or --overwrite.")
    busy = f"Another run is training in {folder}. Wait for it to end."
    with locked(folder / FOLDER, busy):
        if overwrite:
            _module(config.toy).TOY.fits(config)  # What cannot be trained must discard nothing.
            checkpoints = list(marker.parent.glob("*.safetensors")) if marker.exists() else []
            discard_result(folder)
            for path in checkpoints:
                path.unlink(missing_ok=True)
        elif marker.exists() and toy_config(marker) != config:
            raise TaskvecError(
                f"{folder} holds a run with other settings. Resume it by training "
                f"{marker}, choose another folder, or start again with --overwrite."
            )
        write_whole(marker, as_yaml(config))
        yield folder
