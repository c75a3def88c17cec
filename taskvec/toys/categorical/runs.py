"""The trained classifiers: each kernel and depth on quadrants, and the runs to compare with."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Annotated, Any, Literal

import torch
from numpy import ndarray
from pydantic import Field
from torch import Tensor, nn

from taskvec.stats import stream
from taskvec.toys.categorical import data
from taskvec.toys.categorical.data import Episodes
from taskvec.toys.categorical.descent import KERNELS
from taskvec.toys.categorical.model import MAX_CONTEXT, DescentTransformer, FreeAttention
from taskvec.toys.config import Optimization, ToyConfig
from taskvec.toys.toy import Fit

DEPTHS = (1, 2, 4)
Problem = Literal["quadrants", "bumps"]
_SHAPES = {"quadrants": (20, 2), "bumps": (25, 10)}  # classes, and the dimension of x
Count = Annotated[int, Field(ge=2, le=100_000)]


class CategoricalConfig(ToyConfig):
    """`descent` trains the step sizes. `free` trains the free layer, once for each of
    `free_prompts`, and `embeddings` the model that learns W."""

    toy: Literal["categorical"] = "categorical"
    context: int = Field(default=50, ge=1, le=MAX_CONTEXT)
    embedding: int = Field(default=5, ge=1, le=64)
    prompts: Count = 2048
    test_prompts: Count = 4000
    batch: int = Field(default=64, ge=1, le=2048)
    descent: Optimization = Optimization(method="adam", steps=150, lr=0.1, schedule="cosine")
    embeddings: Optimization = Optimization(method="adam", steps=400, lr=0.1, schedule="cosine")
    free: Optimization = Optimization(method="adam", steps=1000, lr=0.05, schedule="cosine")
    free_prompts: tuple[Count, ...] = Field(default=(64, 512, 8192), min_length=2, max_length=8)

    def W(self, problem: Problem, purpose: str = "true") -> ndarray:
        shape = _SHAPES[problem][0], self.embedding
        return stream(self.seed, problem, purpose).standard_normal(shape)

    def episodes(self, problem: Problem, count: int, purpose: str) -> Episodes:
        W, rng = self.W(problem), stream(self.seed, problem, purpose, count)
        if problem == "quadrants":
            return data.quadrants(W, count, self.context, rng)
        return data.bumps(W, count, self.context, _SHAPES[problem][1], rng)


def episode_fit(
    model: nn.Module,
    logits: Callable[[Episodes], Tensor],
    pool: Callable[[], Episodes],
    plan: Optimization,
    batch: int,
    seed: int,
) -> Fit:
    """Cross-entropy at the queries, on batches from `pool()`."""

    def loss(step: int) -> Tensor:
        episodes = pool()[stream(seed, "batch", step).integers(len(pool()), size=batch)]
        return episodes.nll(logits(episodes)).mean()

    return Fit(model, loss, plan)


def fits(config: CategoricalConfig) -> dict[str, Fit]:
    return dict(_fits(config))


def _fits(config: CategoricalConfig) -> Iterator[tuple[str, Fit]]:
    @cache
    def pool(problem: Problem, count: int) -> Episodes:
        return config.episodes(problem, count, "train").observed(stream(config.seed, "queries"))

    def fit(
        model: Any,
        problem: Problem = "quadrants",
        plan: Optimization = config.descent,
        count: int = config.prompts,
        batch: int = config.batch,
        **options: bool,
    ) -> Fit:
        logits, episodes = partial(model.logits, **options), partial(pool, problem, count)
        return episode_fit(model, logits, episodes, plan, batch, config.seed)

    W, bumps_W = (torch.from_numpy(config.W(name)).float() for name in ("quadrants", "bumps"))
    for depth in DEPTHS:
        for kernel in KERNELS:
            yield f"{kernel}-{depth}", fit(DescentTransformer(2, W, depth, kernel))
        yield f"bumps-{depth}", fit(DescentTransformer(10, bumps_W, depth), "bumps")
    yield "no-cross-attention", fit(DescentTransformer(2, W, 4), cross_attention=False)

    guess = torch.from_numpy(config.W("quadrants", "guess")).float() / 2
    learner = DescentTransformer(2, guess, 2, learn_embeddings=True)
    yield "learned-embeddings", fit(learner, plan=config.embeddings, count=4 * config.prompts)
    yield "guessed-embeddings", fit(DescentTransformer(2, guess, 2))

    for count in config.free_prompts:
        free = FreeAttention(2, W, stream(config.seed, "free", count))
        yield f"free-{count}", fit(free, plan=config.free, count=count, batch=2 * config.batch)
        yield f"constrained-{count}", fit(DescentTransformer(2, W, 1), count=count)
