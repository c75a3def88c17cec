"""A user's text file as tokens, and the three small language models that are trained on it."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, Self

import torch
from jaxtyping import Float, Int
from pydantic import Field, ValidationInfo, field_validator
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import Tensor

from taskvec.errors import TaskvecError
from taskvec.toys.categorical.language import TextModel
from taskvec.toys.checkpoint import FOLDER
from taskvec.toys.config import Optimization, ToyConfig
from taskvec.toys.toy import Fit, Trained, generator

MAX_BYTES = 20 * 2**20
_FEWEST_WINDOWS, _MOST_WINDOWS = 10, 1024
# Whether each model is the descent form, and whether it has an MLP.
FORMS = {"descent": (True, False), "descent-mlp": (True, True), "transformer": (False, True)}


def _read(path: str) -> str:
    file = Path(path)
    if not file.is_file():
        raise TaskvecError(f"There is no text file at {file}. Set 'text' to one.")
    if file.stat().st_size > MAX_BYTES:
        raise TaskvecError(f"{file} is over the limit of {MAX_BYTES // 2**20} MiB. Use part of it.")
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise TaskvecError(f"Cannot read {file}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise TaskvecError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error


def _fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class TextConfig(ToyConfig):
    """`text` is a UTF-8 file, whose last tenth is held out. Its `fingerprint` is filled in, so
    that a run is never resumed on another text."""

    toy: Literal["categorical-text"] = "categorical-text"
    text: str
    fingerprint: str = ""
    vocabulary: int = Field(default=1024, ge=256, le=65_536)
    width: int = Field(default=48, ge=2, le=1024, multiple_of=2)
    n_heads: int = Field(default=4, ge=1, le=16)
    context: int = Field(default=32, ge=2, le=1024)
    batch: int = Field(default=16, ge=1, le=1024)
    optimization: Optimization = Optimization(
        method="adamw", steps=1000, lr=0.01, warmup=50, schedule="cosine", clip=1, weight_decay=0.01
    )

    @field_validator("text", mode="before")
    @classmethod
    def _absolute(cls, path: Any) -> Any:
        return str(Path(path).expanduser().absolute()) if isinstance(path, str | Path) else path

    @field_validator("fingerprint")
    @classmethod
    def _filled_in(cls, recorded: str, info: ValidationInfo) -> str:
        if recorded or "text" not in info.data:
            return recorded
        return _fingerprint(_read(info.data["text"]))


@dataclass(frozen=True, eq=False)
class Corpus:
    """Training tokens, and held-out windows. The byte-pair vocabulary sees only the former."""

    tokenizer: Tokenizer
    train: Int[Tensor, " token"]
    held_out: Int[Tensor, "window context+1"]

    @classmethod
    @lru_cache(maxsize=1)
    def of(cls, config: TextConfig) -> Self:
        text = _read(config.text)
        if _fingerprint(text) != config.fingerprint:
            raise TaskvecError(f"{config.text} has changed. Restore it, or train again.")
        parts = text[: len(text) * 9 // 10], text[len(text) * 9 // 10 :]
        # In pieces, since the tokenizer needs many times the memory of what it is given.
        pieces = [[part[i : i + 2**14] for i in range(0, len(part), 2**14)] for part in parts]
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=config.vocabulary,
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        tokenizer.train_from_iterator(pieces[0], trainer)
        train, rest = (
            torch.tensor([token for piece in part for token in tokenizer.encode(piece).ids])
            for part in pieces
        )
        size = config.context + 1
        if min(len(train), len(rest)) < _FEWEST_WINDOWS * size:
            raise TaskvecError(
                f"{config.text} is too short: its last tenth has {len(rest)} tokens, and "
                f"{_FEWEST_WINDOWS * size} are needed. Use a longer text, or a shorter 'context'."
            )
        windows = rest.unfold(0, size, size)
        return cls(tokenizer, train, windows[:: -(-len(windows) // _MOST_WINDOWS)])


def window_losses(model: TextModel, windows: Int[Tensor, "window pos"]) -> Float[Tensor, " window"]:
    """Mean next-token cross-entropy of each window, in nats."""
    logits, targets = model(windows[:, :-1]).flatten(0, 1), windows[:, 1:]
    losses = torch.nn.functional.cross_entropy(logits, targets.flatten(), reduction="none")
    return losses.view(targets.shape).mean(1)


@torch.no_grad()
def on_held_out(model: TextModel, config: TextConfig) -> dict[str, Tensor]:
    """All that a report needs of the text, which a saved run does not keep."""
    corpus = Corpus.of(config)
    counts = corpus.train.bincount(minlength=corpus.tokenizer.get_vocab_size()) + 1
    parts = corpus.held_out.split(config.batch)
    return {
        "loss": torch.cat([window_losses(model, part) for part in parts]),
        "unigram loss": -(counts / counts.sum()).log()[corpus.held_out[:, 1:]].mean(1),
        "opening": corpus.held_out[0, :8],
    }


def fits(config: TextConfig, tokenizer: Tokenizer | None = None) -> dict[str, Fit]:
    vocabulary = tokenizer or Corpus.of(config).tokenizer
    sizes = config.model_dump(include={"width", "n_heads", "context", "seed"})

    def fit(descent: bool, mlp: bool) -> Fit:
        model = TextModel(vocabulary, descent=descent, mlp=mlp, **sizes)

        def loss(step: int) -> Tensor:
            windows = Corpus.of(config).train.unfold(0, config.context + 1, 1)
            rng = generator(config.seed, "batch", step)
            rows = torch.randint(len(windows), (config.batch,), generator=rng)
            return window_losses(model, windows[rows]).mean()

        return Fit(model, loss, config.optimization, measure=partial(on_held_out, model, config))

    return {name: fit(*form) for name, form in FORMS.items()}


def _vocabulary_file(config: TextConfig) -> str:
    """Named for its text, so that one left by an earlier run is not mistaken for it."""
    return f"{FOLDER}/vocabulary-{config.fingerprint}.json"


def files(toy: Trained[TextConfig]) -> dict[str, bytes]:
    return {_vocabulary_file(toy.config): toy.models["descent"].vocabulary.to_str().encode()}


def saved_fits(config: TextConfig, folder: Path) -> dict[str, Fit]:
    """With the saved vocabulary. `fit_toy` saves none, so its runs learn it from the text again."""
    file = folder / _vocabulary_file(config)
    if not file.exists():
        return fits(config)
    content = _read(str(file))
    try:
        tokenizer = Tokenizer.from_str(content)
    except Exception as error:  # tokenizers raises nothing narrower
        raise TaskvecError(f"{file} is damaged. Delete it to use the text instead.") from error
    return fits(config, tokenizer)
