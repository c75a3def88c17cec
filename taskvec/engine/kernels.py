"""Faster ways to compute what two common modules compute, used only while the engine runs."""

from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

_STRIP_WEIGHTS = 400_000
_VOCABULARY_SIZED = 16_384
# For fewer rows than this, widening the weights costs more than it saves.
_WORTH_WIDENING = 16


def faster_forward(module: nn.Module) -> Callable[[Tensor], Tensor] | None:
    if "forward" in vars(module):  # Someone else, such as a device map, has wrapped it.
        return None
    if type(module).__name__ == "NewGELUActivation":
        # One pass over the tensor instead of eight.
        return partial(nn.functional.gelu, approximate="tanh")
    if type(module) is nn.Linear and module.weight.is_cpu:
        if module.weight.dtype == torch.float32 and module.out_features > _VOCABULARY_SIZED:
            return lambda x: _LinearInStrips.apply(x, module)
        if module.weight.dtype == torch.bfloat16 and _emulates_bfloat16():
            return partial(_widened_linear, module)
    return None


@cache
def _emulates_bfloat16() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX2"


def _widened_linear(linear: nn.Linear, x: Float[Tensor, "*batch d"]) -> Tensor:
    if x.shape[:-1].numel() < _WORTH_WIDENING:
        return nn.Linear.forward(linear, x)
    return _LinearInStrips.apply(x, linear)


class _LinearInStrips(torch.autograd.Function):
    """A linear map in float32, a cache-sized strip of its outputs at a time.

    On a CPU this speeds the unembedding up by half, and emulated bfloat16 several times over.
    """

    @staticmethod
    def forward(ctx: Any, x: Float[Tensor, "*batch d"], linear: nn.Linear) -> Tensor:
        height = max(64, _STRIP_WEIGHTS // linear.in_features // 64 * 64)
        ctx.strips, ctx.height, wide = linear.weight.detach().split(height), height, x.float()
        # NumPy asks for huge pages, which spares a page fault for every 4 KiB of logits.
        output = torch.from_numpy(np.empty((*x.shape[:-1], linear.out_features), dtype=np.float32))
        for index, part in enumerate(output.split(height, dim=-1)):
            bias = None if linear.bias is None else linear.bias[index * height :][:height].float()
            part.copy_(nn.functional.linear(wide, ctx.strips[index].float(), bias))
        return output.to(x.dtype)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        parts = gradients[0].float().split(ctx.height, dim=-1)
        products = (part @ strip.float() for part, strip in zip(parts, ctx.strips, strict=True))
        return reduce(torch.add, products).to(gradients[0].dtype), None
