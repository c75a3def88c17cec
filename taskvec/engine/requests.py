"""What to run, as values: inputs, the edits made to them, and what to read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from jaxtyping import Float, Int
from torch import Tensor

from taskvec.errors import TaskvecError

Site = Literal["resid_pre", "resid_post", "attn_out", "mlp_out", "z", "pattern"]
Operation = Literal["add", "replace", "blend", "project_out"]
TokenIds = tuple[int, ...]

# Turns the logits of some scored rows, and those rows' numbers, into what is worth keeping.
Reducer = Callable[[Float[Tensor, "row vocab"], Int[Tensor, "row"]], Tensor]


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to the activation x at one site of one layer.

    `add` gives x + value, `replace` gives value, `blend` gives x + weight·(value − x), and
    `project_out` takes from x its component along value. A `blend` whose weight is 1 for one head
    and 0 for the rest replaces that head.

    A negative `position` counts from the end of the prompt. With `onward`, every later position is
    edited too, generated ones included.
    """

    site: Site
    layer: int
    value: Float[Tensor, "*features"]
    operation: Operation = "add"
    position: int = -1
    onward: bool = False
    weight: Tensor | float = 1.0

    def __call__(self, x: Float[Tensor, "token *features"]) -> Float[Tensor, "token *features"]:
        if self.value.shape != x.shape[1:]:
            raise TaskvecError(
                f"{self.site} at layer {self.layer} has shape {tuple(x.shape[1:])}, "
                f"but the edit's value has shape {tuple(self.value.shape)}."
            )
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        value = self.value.to(wide)
        match self.operation:
            case "add":
                edited = wide + value
            case "replace":
                edited = value.expand_as(wide)
            case "blend":
                edited = torch.lerp(wide, value, torch.as_tensor(self.weight).to(wide))
            case "project_out":
                unit = torch.nn.functional.normalize(value, dim=-1)
                edited = wide - (wide * unit).sum(-1, keepdim=True) * unit
            case _:
                raise TaskvecError(f"Unknown operation '{self.operation}'.")
        return edited.to(x.dtype)


@dataclass(frozen=True, eq=False)
class Request:
    """A prompt (token ids, or vectors for a toy without a vocabulary) and its edits.

    `continuation` is fed after the prompt. Logits are scored at the prompt's last position and at
    every position of the continuation, less the first `unscored` of these.
    """

    inputs: Sequence[int] | Float[Tensor, "pos d"]
    edits: Sequence[Edit] = ()
    continuation: TokenIds = ()
    unscored: int = 0

    @property
    def length(self) -> int:
        return len(self.inputs) + len(self.continuation)

    @property
    def tokens(self) -> TokenIds:
        prompt = self.inputs.tolist() if isinstance(self.inputs, Tensor) else self.inputs
        return (*prompt, *self.continuation)

    @property
    def scored(self) -> range:
        return range(len(self.inputs) - 1 + self.unscored, self.length)

    def absolute(self, position: int) -> int:
        size = len(self.inputs)
        if not -size <= position < size:
            raise TaskvecError(f"Position {position} is outside a prompt of {size} tokens.")
        return position % size

    def edited(self, edit: Edit) -> range:
        first = self.absolute(edit.position)
        return range(first, self.length if edit.onward else first + 1)


@dataclass(frozen=True)
class Read:
    """A site to read at one position of every prompt, after its edits. `None` is every layer.

    A `pattern` is that position's attention over the prompt, padded with zeros to the longest.
    """

    site: Site
    layers: Sequence[int] | None = None
    position: int = -1


@dataclass(frozen=True)
class Outputs:
    """One tensor for each read, and the reduced logits of every scored row, in request order."""

    reads: list[Float[Tensor, "request layer *features"]]
    logits: Float[Tensor, "row *kept"]
