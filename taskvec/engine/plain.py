"""The path that every model can take: whole prompts, in batches of equal length."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from taskvec.engine.budget import Budget
from taskvec.engine.requests import Request
from taskvec.engine.taps import Job, Placement


def run_plain(job: Job, members: Sequence[int], budget: Budget) -> None:
    """Nothing is padded, so no model needs to understand a mask or position ids."""
    by_length: dict[int, list[int]] = defaultdict(list)
    for member in members:
        by_length[job.requests[member].length].append(member)
    for length, group in by_length.items():
        sizes = [(length, len(job.requests[member].scored)) for member in group]
        for run in budget.passes(sizes, length):
            batch = group[run.start : run.stop]
            inputs = torch.stack([_inputs(job.requests[member]) for member in batch])
            origins = range(0, len(batch) * length, length)
            job.forward(Placement(batch, origins, [0] * len(batch), length), inputs)


def _inputs(request: Request) -> Tensor:
    if isinstance(request.inputs, Tensor) and request.inputs.is_floating_point():
        return request.inputs
    return torch.tensor(request.tokens)
