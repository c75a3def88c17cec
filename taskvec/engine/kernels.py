"""Faster ways to compute what two common modules compute, used only while the engine runs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

_TILE = 512
_VOCABULARY_SIZED = 16_384


def faster_forward(module: nn.Module) -> Callable[[Tensor], Tensor] | None:
    if "forward" in vars(module):  # Someone else, such as a device map, has wrapped it.
        return None
    if type(module).__name__ == "NewGELUActivation":
        # One pass over the tensor instead of eight.
        return partial(nn.functional.gelu, approximate="tanh")
    if type(module) is nn.Linear and module.out_features > _VOCABULARY_SIZED:
        on_cpu = module.weight.is_cpu and module.weight.dtype == torch.float32
        return (lambda x: _TiledLinear.apply(x, module)) if on_cpu else None
    return None


class _TiledLinear(torch.autograd.Function):
    """The unembedding, a strip of the vocabulary at a time: half as fast again on a CPU."""

    @staticmethod
    def forward(ctx: Any, x: Float[Tensor, "*batch d"], linear: nn.Linear) -> Tensor:
        ctx.weight = linear.weight.detach()
        # NumPy asks for huge pages, which spares a page fault for every 4 KiB of logits.
        shape = (*x.shape[:-1], linear.out_features)
        logits = torch.from_numpy(np.empty(shape, dtype=np.float32))
        for start in range(0, linear.out_features, _TILE):
            strip = slice(start, start + _TILE)
            bias = None if linear.bias is None else linear.bias[strip]
            logits[..., strip] = nn.functional.linear(x, ctx.weight[strip], bias)
        return logits

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0] @ ctx.weight, None
