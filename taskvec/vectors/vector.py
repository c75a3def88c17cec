"""A vector that knows where it goes, what it does there, and which model it came from."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from html import escape
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch
from jaxtyping import Float, Int
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator
from torch import Tensor

from taskvec.engine import (
    Edit,
    Engine,
    Model,
    Operation,
    Prompter,
    Request,
    Site,
    hook_name,
    identify,
    logit_lens,
    same_weights,
    steered,
)
from taskvec.errors import TaskvecError
from taskvec.results import ModelInfo
from taskvec.stats import stream
from taskvec.storage import StrPath
from taskvec.tasks import Template
from taskvec.vectors import files

_PLACE = ("site", "layers", "position", "every_token", "operation")


class Vector(BaseModel):
    """A tensor and the edit that it makes.

    The same `tensor` goes to each of `layers`, except at the site `z`, where it has one row for
    each layer and `gates` say how far each head moves towards it. A negative `position` counts from
    the end of the prompt; with `every_token`, all later positions are edited too.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    tensor: Tensor = Field(exclude=True)
    gates: Tensor | None = Field(default=None, exclude=True)
    model: ModelInfo
    layers: tuple[int, ...] = Field(min_length=1)
    site: Site = "resid_post"
    operation: Operation = "add"
    position: int = -1
    every_token: bool = False
    method: str = "custom"
    task: str = ""
    template: Template = Template()
    seed: int = 0

    @field_validator("tensor", "gates")
    @classmethod
    def _own_finite_copy(cls, values: Tensor | None) -> Tensor | None:
        if values is None:
            return None
        if not values.isfinite().all():
            raise ValueError("it holds NaN or infinity")
        dtype = torch.promote_types(values.dtype, torch.float32)
        return values.detach().to("cpu", dtype, copy=True).contiguous()

    @model_validator(mode="after")
    def _fits_its_model(self) -> Self:
        shape = tuple(self.tensor.shape)
        if not all(0 <= layer < self.model.n_layers for layer in self.layers):
            raise ValueError(f"the model's layers are 0 to {self.model.n_layers - 1}")
        if (self.operation == "blend") != (self.gates is not None) or self.site == "pattern":
            raise ValueError(f"'{self.operation}' at '{self.site}' is not an edit that it can make")
        heads = len(shape) == 3 and shape[0] == len(self.layers)
        if not (heads if self.site == "z" else shape == (self.model.d_model,)):
            raise ValueError(f"a tensor of shape {shape} does not fit the site {self.site}")
        if self.gates is not None and self.gates.shape != shape[:-1]:
            raise ValueError("it needs one gate for each head")
        return self

    @classmethod
    def of(cls, model: Model, tensor: Float[Tensor, "d"], layer: int, **fields: Any) -> Self:
        """Your own tensor as a vector for `model`; by default it is added to a block's output."""
        return files.validated(cls, tensor=tensor, model=identify(model), layers=(layer,), **fields)

    @classmethod
    def read(
        cls, model: Model, prompt: str, layer: int, site: Site = "resid_post", *, bos: bool = True
    ) -> Self:
        """The activation at the last token of one prompt, to be added where it was read."""
        template = Template(bos=bos)
        request = Request(Prompter(model, template).tokens(prompt))
        tensor = Engine(model).read([request], site, [layer])[0, 0]
        return cls.of(model, tensor, layer, site=site, method="read", template=template)

    @classmethod
    def load(cls, source: StrPath) -> Self:
        """From a file, or from a Hub repository as `hf://owner/repo[@revision]/name`."""
        return files.read(cls, source)

    def save(self, path: StrPath, *, overwrite: bool = False) -> Path:
        """Write a safetensors file. A file with other contents is replaced only if asked."""
        return files.write(self, path, overwrite)

    @property
    def layer(self) -> int | None:
        """The layer of the edit, or the first of a run; `None` for one on every layer's heads."""
        return None if self.site == "z" and len(self.layers) > 1 else self.layers[0]

    @property
    def norm(self) -> float:
        return float(self.tensor.norm())

    def edits(self) -> list[Edit]:
        count = len(self.layers)
        values = self.tensor if self.site == "z" else [self.tensor] * count
        weights: Any = [1.0] * count if self.gates is None else self.gates[..., None]
        return [
            Edit(self.site, layer, value, self.operation, self.position, self.every_token, weight)
            for layer, value, weight in zip(self.layers, values, weights, strict=True)
        ]

    def check(self, model: Model, *, transfer: bool = False) -> None:
        """Refuse a model of another shape and, without `transfer`, any but the vector's own."""
        own, other = self.model, identify(model)
        if (own.n_layers, own.d_model) != (other.n_layers, other.d_model):
            raise TaskvecError(
                f"The vector is from {own.name} ({own.n_layers} layers of width {own.d_model}) and "
                f"cannot go into {other.name} ({other.n_layers} layers of width {other.d_model})."
            )
        if not transfer and not (
            own.compatibility_mode == other.compatibility_mode and same_weights(own, other)
        ):
            raise TaskvecError(
                f"The vector is from {own.name}, and {other.name} has the same shape but other "
                "weights (another model, checkpoint or compatibility mode). To try it there, ask "
                "for the transfer: transfer=True, or --transfer."
            )

    def apply(self, model: Model, *, transfer: bool = False) -> AbstractContextManager[None]:
        """Inside `with vector.apply(model):`, every forward pass and `generate` is patched."""
        self.check(model, transfer=transfer)
        return steered(model, self.edits())

    def prompt(self, model: Model, query: str) -> Int[Tensor, "1 pos"]:
        """`query` as the tokens of a zero-shot prompt in this vector's template, for `generate`."""
        tokens = Prompter(model, self.template).prompt((), query)
        return torch.tensor([tokens], device=model.cfg.device)

    def changed(self, **fields: Any) -> Self:
        """A copy with other fields, such as `every_token=True` or `position=0`."""
        return files.validated(type(self), **{**dict(self), **fields})

    def at(self, layer: int | Sequence[int], site: Site | None = None) -> Self:
        """The same tensor at another layer, or at several, and perhaps at another site."""
        layers = tuple(layer) if isinstance(layer, Sequence) else (layer,)
        return self.changed(layers=layers, site=site or self.site)

    def ablation(self) -> Self:
        """The edit that projects this direction out instead."""
        self._needs_direction("projected out")
        return self.changed(operation="project_out", method=f"{self.method}, projected out")

    def random(self, seed: int = 0) -> Self:
        """The control: the same edit with a random tensor of the same norm (head by head)."""
        noise = torch.from_numpy(stream(seed, "random vector").normal(size=self.tensor.shape))
        scale = self.tensor.norm(dim=-1, keepdim=True) / noise.norm(dim=-1, keepdim=True)
        return self.changed(tensor=(noise * scale).to(self.tensor), method="random")

    def decode(self, model: Model, top: int = 10, *, transfer: bool = False) -> pd.DataFrame:
        """The likeliest tokens when the vector goes through the final norm and the unembedding."""
        self._needs_direction("decoded")
        self.check(model, transfer=transfer)
        distribution = logit_lens(Engine(model), self.tensor).softmax(-1)
        likeliest = distribution.topk(min(top, len(distribution)))
        words = [Prompter(model).decode([token]) for token in likeliest.indices.tolist()]
        return pd.DataFrame({"token": words, "probability": likeliest.values.tolist()})

    @classmethod
    def mix(cls, vectors: Sequence[Self], weights: Sequence[float] | None = None) -> Self:
        """The weighted sum of vectors that share a model and a place; by default, their mean."""
        if not vectors or (weights is not None and len(weights) != len(vectors)):
            raise TaskvecError("Give at least one vector, and one weight for each.")
        weights = [1 / len(vectors)] * len(vectors) if weights is None else weights
        first = vectors[0]
        for other in vectors:
            other._needs_direction("combined")
            if not same_weights(first.model, other.model):
                raise TaskvecError("These vectors are from different models, so they do not add.")
            for name in _PLACE:
                if getattr(first, name) != getattr(other, name):
                    raise TaskvecError(
                        f"These vectors differ in {name}: {getattr(first, name)} and "
                        f"{getattr(other, name)}. Extract them alike (layer=...), or move one "
                        "with .at(layer)."
                    )
        terms = list(zip(weights, vectors, strict=True))
        return first.changed(
            tensor=sum(float(weight) * vector.tensor for weight, vector in terms),
            method=", ".join(dict.fromkeys(vector.method for vector in vectors)),
            task=" ".join(f"{weight:+g}·({vector.task})" for weight, vector in terms),
        )

    def __add__(self, other: Self) -> Self:
        return self.mix([self, other], [1, 1])

    def __sub__(self, other: Self) -> Self:
        return self.mix([self, other], [1, -1])

    def __mul__(self, strength: float) -> Self:
        if self.operation == "project_out":
            raise TaskvecError("A projection has no strength: only its direction counts.")
        if self.gates is not None:
            return self.changed(gates=self.gates * float(strength))
        return self.changed(tensor=self.tensor * float(strength))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Self:
        return self * (1 / divisor)

    def __neg__(self) -> Self:
        return self * -1

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vector) or self.model_dump() != other.model_dump():
            return False
        same_gates = self.gates is None or other.gates is None or self.gates.equal(other.gates)
        return self.tensor.equal(other.tensor) and same_gates

    @property
    def hook(self) -> str:
        first, last = self.layers[0], self.layers[-1]
        run = last > first and self.layers == tuple(range(first, last + 1))
        return hook_name(self.site, f"{first}–{last}" if run else ",".join(map(str, self.layers)))

    def __str__(self) -> str:
        where = "the last prompt token" if self.position == -1 else f"position {self.position}"
        when = "and every later token" if self.every_token else "only"
        return (
            f"Vector: {self.method}" + (f" for {self.task}" if self.task else "") + "\n"
            f"  model      {self.model.name}\n"
            f"  hook       {self.hook}\n"
            f"  operation  {self.operation}, at {where} {when}\n"
            f"  tensor     shape {tuple(self.tensor.shape)}, norm {self.norm:.4g}\n"
            f"  template   {self.template}"
        )

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"

    def _needs_direction(self, done: str) -> None:
        if self.site == "z":
            raise TaskvecError(f"A vector over heads is not one direction, so it cannot be {done}.")
