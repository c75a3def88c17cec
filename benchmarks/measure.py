"""Seconds, and the arithmetic floor to hold them against."""

import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from transformers.pytorch_utils import Conv1D


def timed(work, repeats=1):
    """The last result of `work`, and its best time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, min(times)


def peak_flops():
    """What a large plain float32 matrix product reaches here."""
    a, b = torch.randn(2048, 1024), torch.randn(1024, 2048)
    return 2 * a.numel() * 2048 / timed(lambda: a @ b, repeats=10)[1]


@dataclass
class Arithmetic:
    flops: float = 0


@contextmanager
def counted(model):
    """The operations in products with the model's weights, forward and back. Attention is free."""
    total = Arithmetic()

    def count(module, inputs, output):
        passes = 2 if output.requires_grad else 1
        total.flops += 2 * passes * output.numel() * inputs[0].shape[-1]

    with ExitStack() as stack:
        for module in model.original_model.modules():
            if isinstance(module, torch.nn.Linear | Conv1D):
                stack.enter_context(module.register_forward_hook(count))
        yield total
