"""The vector file: plain safetensors, whose metadata say everything about the edit."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import safetensors.torch
from huggingface_hub import hf_hub_download
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from taskvec.errors import TaskvecError
from taskvec.storage import StrPath, write_whole

if TYPE_CHECKING:
    from taskvec.vectors.vector import Vector

V = TypeVar("V", bound="Vector")

FORMAT_VERSION = 1
LARGEST_FILE = 2**28
_TEXT_FIELDS = ("site", "operation", "method", "task")
_JSON_FIELDS = ("layers", "position", "every_token", "template", "seed")


def validated(cls: type[V], **fields: Any) -> V:
    try:
        return cls(**fields)
    except ValidationError as error:
        problem = error.errors()[0]
        parts = [*map(str, problem["loc"]), problem["msg"].removeprefix("Value error, ")]
        raise TaskvecError(f"Not a valid vector: {': '.join(parts)}.") from error


def encode(vector: "Vector") -> bytes:
    fields = vector.model_dump(mode="json")
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "model": vector.model.name,
        "model_info": json.dumps(fields["model"]),
        **{name: fields[name] for name in _TEXT_FIELDS},
        **{name: json.dumps(fields[name]) for name in _JSON_FIELDS},
    }
    gates = {} if vector.gates is None else {"gates": vector.gates}
    return safetensors.torch.save({"vector": vector.tensor, **gates}, metadata)


def write(vector: "Vector", path: StrPath, overwrite: bool) -> Path:
    with suppress(TaskvecError):
        overwrite = overwrite or _read_file(type(vector), Path(path).expanduser()) == vector
    return write_whole(path, encode(vector), overwrite=overwrite)


def read(cls: type[V], source: StrPath) -> V:
    on_hub = str(source).startswith("hf://")
    return _read_file(cls, _download(str(source)) if on_hub else Path(source).expanduser())


def _download(address: str) -> Path:
    try:
        owner, repository, name = address.removeprefix("hf://").split("/", 2)
        repository, _, revision = repository.partition("@")
        return Path(hf_hub_download(f"{owner}/{repository}", name, revision=revision or None))
    except Exception as error:
        raise TaskvecError(
            f"Cannot get {address} from the Hugging Face Hub ({type(error).__name__}). Check the "
            "network and the address, whose form is hf://owner/repo/name.safetensors."
        ) from error


def _read_file(cls: type[V], path: Path) -> V:
    if not path.is_file():
        raise TaskvecError(f"There is no vector file at {path}.")
    if path.stat().st_size > LARGEST_FILE:
        raise TaskvecError(f"{path} is over {LARGEST_FILE >> 20} MiB, too large for a vector.")
    try:
        with safe_open(path, "pt") as file:
            metadata, names = file.metadata() or {}, file.keys()
            if int(metadata["format_version"]) > FORMAT_VERSION:
                raise TaskvecError("It needs a newer taskvec. Upgrade to read it.")
            return validated(
                cls,
                tensor=file.get_tensor("vector"),
                gates=file.get_tensor("gates") if "gates" in names else None,
                model=json.loads(metadata["model_info"]),
                **{name: metadata[name] for name in _TEXT_FIELDS},
                **{name: json.loads(metadata[name]) for name in _JSON_FIELDS},
            )
    except TaskvecError as error:
        raise TaskvecError(f"Cannot read {path}. {error}") from error
    except KeyError as error:
        raise TaskvecError(
            f"{path} is not a taskvec vector: its metadata lack {error}. For a bare tensor, use "
            "Vector.of(model, tensor, layer)."
        ) from error
    except (SafetensorError, OSError, ValueError, TypeError, RecursionError) as error:
        raise TaskvecError(
            f"{path} is truncated, damaged or not a safetensors file ({error}). Get it again."
        ) from error
