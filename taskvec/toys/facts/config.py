"""Settings of the facts toy."""

from typing import Literal, Self

from pydantic import Field, model_validator

from taskvec.configs import Settings
from taskvec.toys.config import Optimization, ToyConfig

MAX_ACTIVATIONS = 50_000_000  # tokens in a step × width × layers
MAX_PARAMETERS = 200_000_000  # with snapshots


class Mix(Settings):
    """How many sequences of each format go in one step. The loss is the mean over all answers."""

    pairs: int = Field(default=12, ge=0)
    questions: int = Field(default=24, ge=0)
    dialogues: int = Field(default=0, ge=0)
    sentences: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not any(self.model_dump().values()):
            raise ValueError("give at least one format a count above 0")
        return self


class FactsConfig(ToyConfig):
    """`geometry` is where the embeddings start: see `taskvec.toys.facts.decoder.start_geometry`."""

    toy: Literal["facts"] = "facts"
    relations: int = Field(default=6, ge=2, le=12)
    entities: int = Field(default=96, ge=8, le=2000)
    answers: int = Field(default=24, ge=2, le=2000)  # of each relation
    shots: int = Field(default=10, ge=1, le=64)
    prefix: int = Field(default=8, ge=2, le=64)  # most tokens before a question's entity
    mix: Mix = Mix()
    geometry: Literal["random", "task", "concept", "theory"] = "random"
    embedding_rate: float = Field(default=1.0, ge=0, le=1e6)  # a multiple of the learning rate
    n_layers: int = Field(default=4, ge=1, le=32)
    n_heads: int = Field(default=4, ge=1)
    d_model: int = Field(default=64, ge=16, le=2048)
    optimization: Optimization = Optimization(
        method="adamw", steps=500, lr=5e-3, weight_decay=0.1, schedule="cosine", warmup=30, clip=1
    )
    measure_every: int = Field(default=50, ge=1)
    snapshots: tuple[int, ...] = Field(default=(), max_length=100)  # steps whose weights are kept

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.d_model % (2 * self.n_heads):
            raise ValueError("'d_model' must be a multiple of twice 'n_heads'")
        if self.answers > self.entities:
            raise ValueError("every answer needs an entity, so 'answers' cannot exceed 'entities'")
        if self.shots >= self.entities:
            raise ValueError("a prompt repeats no entity, so 'shots' must be below 'entities'")
        if not all(0 <= step <= self.optimization.steps for step in self.snapshots):
            raise ValueError(f"'snapshots' must be steps from 0 to {self.optimization.steps}")
        tokens = sum(self.mix.model_dump().values()) * (self.shots + 1) * (self.prefix + 4)
        width = self.n_layers * self.d_model
        if tokens * width > MAX_ACTIVATIONS:
            raise ValueError(f"a step is over the limit of {MAX_ACTIVATIONS:,} activations")
        if 10 * width * self.d_model * (1 + len(self.snapshots)) > MAX_PARAMETERS:
            raise ValueError(f"the weights kept are over the limit of {MAX_PARAMETERS:,} numbers")
        return self
