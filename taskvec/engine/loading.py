"""Loading a causal language model, and telling one model from another."""

import zlib
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import errors as hub_errors
from huggingface_hub import hf_hub_download
from transformers import AutoConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from taskvec.engine.network import Model, Network
from taskvec.errors import TaskvecError, unknown
from taskvec.results import ModelInfo
from taskvec.storage import StrPath

_SAMPLED_PER_WEIGHT = 256
_DTYPES = {name: getattr(torch, name) for name in ("float32", "bfloat16", "float16", "float64")}


def load(
    name: StrPath,
    *,
    device: str | None = None,
    dtype: str | torch.dtype = "float32",
    revision: str | None = None,
    device_map: str | dict[str, Any] | None = None,
    trust_remote_code: bool = False,
) -> Model:
    """A plain `TransformerBridge` with raw weights, from a Hub name or a folder.

    `device` defaults to CUDA where there is one. `revision` picks a checkpoint, and
    `device_map="auto"` spreads a large model over devices.
    """
    folder = Path(name).expanduser()
    source = str(folder.resolve()) if folder.exists() else str(name)
    if isinstance(dtype, str) and dtype not in _DTYPES:
        raise unknown("dtype", dtype, _DTYPES)
    if revision and folder.exists():
        raise TaskvecError(f"'{name}' is a folder, so it has no revision. Leave it out.")
    _check_device(device)
    options: dict[str, Any] = {"revision": revision, "trust_remote_code": trust_remote_code}
    try:
        _check_causal(AutoConfig.from_pretrained(source, **options), source)
        commit = None if folder.exists() else hub_commit(source, revision)
        options["revision"] = commit
        from transformer_lens.model_bridge import TransformerBridge  # Seconds: only when needed.

        model = TransformerBridge.boot_transformers(
            source,
            device=device,
            dtype=_DTYPES[dtype] if isinstance(dtype, str) else dtype,
            device_map=device_map,
            **options,
        )
    except TaskvecError:
        raise
    except Exception as error:
        raise TaskvecError(f"Cannot load the model '{name}': {_cause(error)}") from error
    model.cfg.revision = commit
    return model.eval()


def hub_commit(name: str, revision: str | None = None) -> str:
    """Where a revision points now, or where it last pointed if the Hub is out of reach."""
    return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name


def _check_device(device: str | None) -> None:
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise TaskvecError(
            f"The device '{device}' is not available here. Use cpu, or a cuda or mps device "
            "that this build of torch can see."
        ) from error


def _check_causal(config: Any, source: str) -> None:
    causal = set(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values())
    classes = config.architectures or [MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(config.model_type, "")]
    if config.is_encoder_decoder or not any(
        name in causal or name.endswith("ForCausalLM") for name in classes
    ):
        raise TaskvecError(
            f"'{source}' is a {classes[0] or config.model_type}, not a causal decoder. "
            "Choose a model that predicts the next token, such as openai-community/gpt2."
        )


def _cause(error: BaseException) -> str:
    """The Hub's own exception, which transformers wraps, says what went wrong."""
    causes = {
        hub_errors.GatedRepoError: "it is gated. Accept its licence on its Hugging Face page, "
        "then run `hf auth login`.",
        hub_errors.RevisionNotFoundError: "it has no such revision.",
        (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError): "there is no such "
        "folder, and no such model on the Hugging Face Hub. Check the spelling; for a private "
        "model, run `hf auth login`.",
        (hub_errors.LocalEntryNotFoundError, hub_errors.OfflineModeIsEnabled): "it is not in the "
        "local cache, and the Hugging Face Hub did not supply it. Check the name and the network, "
        "or give the path of a folder.",
    }
    link: BaseException | None = error
    while link is not None:
        for kinds, words in causes.items():
            if isinstance(link, kinds):  # type: ignore[arg-type]
                return words
        link = link.__cause__ or link.__context__
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__


def identify(model: Model) -> ModelInfo:
    """The model's name and shape, and checksums of a sample of every one of its weights."""
    network = Network(model)
    sample = torch.cat([torch.empty(0), *map(_sampled, network.core.parameters())])
    rounded = (sample.to(dtype).float() for dtype in (torch.float32, torch.bfloat16, torch.float16))
    return ModelInfo(
        name=getattr(model.cfg, "model_name", None) or type(model).__name__,
        revision=getattr(model.cfg, "revision", None),
        n_layers=network.n_layers,
        d_model=network.d_model,
        dtype=str(network.dtype).removeprefix("torch."),
        compatibility_mode=bool(getattr(model, "compatibility_mode", False)),
        fingerprint=tuple(zlib.crc32(values.numpy().data) for values in rounded),
    )


def _sampled(weight: torch.Tensor) -> torch.Tensor:
    if weight.is_meta or not weight.numel():
        return torch.empty(0)
    places = torch.arange(_SAMPLED_PER_WEIGHT) * 2654435761 % weight.numel()
    return (
        torch.atleast_1d(weight.detach())[torch.unravel_index(places, weight.shape or (1,))]
        .cpu()
        .float()
    )


def same_weights(a: ModelInfo, b: ModelInfo) -> bool:
    """Whether the weights agree, after rounding if either model is in half precision."""
    agree = [x == y for x, y in zip(a.fingerprint, b.fingerprint, strict=False)]
    return any(agree if {a.dtype, b.dtype} & {"bfloat16", "float16"} else agree[:1])
