"""Checking what users hand to the geometry, and bringing it to one precision."""

import torch
from numpy.typing import NDArray
from torch import Tensor

from taskvec.errors import TaskvecError

Array = Tensor | NDArray


def checked(values: Array, axes: str = "... d", *, at_least: int = 1) -> Tensor:
    """`values` as finite float64 on the CPU, with the named axes and `at_least` along the first."""
    tensor = torch.as_tensor(values).detach().cpu().double()
    require_axes(tensor, axes, at_least=at_least)
    if not tensor.isfinite().all():
        raise TaskvecError(f"The [{axes}] tensor holds NaN or infinity. Remove those rows.")
    return tensor


def require_axes(tensor: Tensor, axes: str, *, at_least: int = 1) -> None:
    names = axes.split()
    fits = tensor.ndim >= len(names) - 1 if "..." in names else tensor.ndim == len(names)
    if not fits or tensor.numel() == 0:
        raise TaskvecError(f"Expected a tensor of shape [{axes}], not {list(tensor.shape)}.")
    if len(tensor) < at_least:
        raise TaskvecError(
            f"Expected at least {at_least} along '{names[0]}' in [{axes}], not {len(tensor)}."
        )


def require_same_width(first: Tensor, second: Tensor) -> None:
    if first.shape[-1] != second.shape[-1]:
        raise TaskvecError(
            f"Vectors of width {first.shape[-1]} and {second.shape[-1]} cannot be compared. "
            "Put the model's width on the last axis (W_U.T, not W_U)."
        )
