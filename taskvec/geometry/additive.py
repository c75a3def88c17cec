"""Splitting a tasks × queries grid of states: x[t, q] = mean + task[t] + query[q] + rest[t, q]."""

from dataclasses import dataclass

from jaxtyping import Float
from torch import Tensor

from taskvec.errors import TaskvecError
from taskvec.geometry.inputs import Array, checked


@dataclass(frozen=True, eq=False)
class AdditiveSplit:
    """The least-squares parts of a grid. They are orthogonal, so their variances add up."""

    mean: Float[Tensor, "d"]
    task: Float[Tensor, "task d"]
    query: Float[Tensor, "query d"]
    interaction: Float[Tensor, "task query d"]

    @property
    def additive(self) -> Float[Tensor, "task query d"]:
        return self.mean + self.task[:, None] + self.query

    @property
    def shares(self) -> dict[str, float]:
        """The share of the variance in `task`, `query` and `interaction`: 0 if there is none."""
        parts = {"task": self.task, "query": self.query, "interaction": self.interaction}
        variances = {name: float(part.square().mean()) for name, part in parts.items()}
        total = sum(variances.values()) or 1.0
        return {name: variance / total for name, variance in variances.items()}


def additive_split(grid: Float[Array, "task query d"]) -> AdditiveSplit:
    """The two-way analysis of variance of a full grid, with one vector in each cell."""
    states = _full(grid)
    mean = states.mean((0, 1))
    task, query = states.mean(1) - mean, states.mean(0) - mean
    return AdditiveSplit(mean, task, query, states - mean - task[:, None] - query)


def predict_from_others(grid: Float[Array, "task query d"]) -> Float[Tensor, "task query d"]:
    """Each cell as task + query, fitted without that cell, so that its own rest cannot leak in."""
    states = _full(grid)
    tasks, queries, _ = states.shape
    # A least-squares residual, over one minus the cell's leverage, is its held-out residual.
    held_out = additive_split(states).interaction * tasks * queries / ((tasks - 1) * (queries - 1))
    return states - held_out


def _full(grid: Float[Array, "task query d"]) -> Float[Tensor, "task query d"]:
    states = checked(grid, "task query d", at_least=2)
    if states.shape[1] < 2:
        raise TaskvecError("A grid needs at least 2 queries to tell a task from an interaction.")
    return states
