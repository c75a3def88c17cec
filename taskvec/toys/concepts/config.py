"""Settings of the concept toy, with the paper's symbol beside each."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from taskvec.configs import Settings
from taskvec.toys.config import Optimization, ToyConfig

Distribution = Literal["qa", "icl", "qa-icl"]
Rate = Annotated[float, Field(ge=0, le=1e6)]
Samples = Annotated[int, Field(ge=2, le=100_000)]

MAX_NUMBERS = 500_000_000  # in the prompts and weights held at once: 2 GB


class Data(Settings):
    tasks: int = Field(default=4, ge=2, le=64)  # K
    fillers: int = Field(default=100, ge=1)  # K'
    d_model: int = Field(default=128, le=2048)  # d
    prefix: int = Field(default=3, ge=1, le=256)  # M, tokens before the word of a question
    shots: int = Field(default=3, ge=1, le=256)  # J
    polysemy: float = Field(default=0.0, ge=0, le=1)  # p
    noise: float = Field(default=0.01, ge=0, le=100)  # σ_p

    @model_validator(mode="after")
    def _fits_the_width(self) -> Self:
        if self.d_model < (needed := 2 * self.tasks + self.fillers):
            raise ValueError(f"'d_model' must be at least 2 × tasks + fillers, which is {needed}")
        return self


class Schedule(Settings):
    """Gradient descent on `samples` prompts: the same ones at each step, or `fresh` ones."""

    optimization: Optimization = Optimization(steps=250, lr=2.0, weight_decay=1e-4)  # η, λ
    samples: Samples = 1024  # N
    fresh: bool = False
    sharpness: float = Field(
        default=1.0, gt=0, le=1e6
    )  # β, which multiplies the logits in the loss
    value_rate: Rate = 0.05  # q, the learning rate of W_V as a multiple of η
    attention_rate: Rate = 1.0  # the same for W_Q and W_K
    value_scale: float = Field(default=0.01, gt=0, le=100)  # σ_1
    attention_scale: float = Field(default=0.01, ge=0, le=100)  # σ_0
    measure_every: int = Field(default=10, ge=1)


class Growth(Schedule):
    """Question training with slow values, in which the phases of growth can be told apart."""

    optimization: Optimization = Optimization(steps=800, lr=2.0, weight_decay=1e-4)
    samples: Samples = 512
    value_rate: Rate = 0.001


class Regime(Settings):
    """The learning rates of one run that learns its own embeddings."""

    embedding_lr: Rate = 0.1
    value_lr: Rate = 0.01
    attention_lr: Rate = 2.0
    start: Literal["random", "theory"] = "random"
    distribution: Distribution = "qa"


class Emergence(Settings):
    """Runs that learn the embeddings too, to see whether geometry or retrieval comes first."""

    data: Data = Data(fillers=32, d_model=64, noise=0)
    steps: int = Field(default=400, ge=1, le=100_000)
    samples: Samples = 256
    sharpness: float = Field(default=5.0, gt=0)  # β
    regimes: dict[Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]{0,39}$")], Regime] = Field(
        default={
            "even": Regime(),
            "slow-embeddings": Regime(embedding_lr=0.01),
            "slow-values": Regime(value_lr=1e-4),
        },
        max_length=64,
    )

    @model_validator(mode="after")
    def _has_only_token_ids(self) -> Self:
        if self.data.noise or self.data.polysemy:
            raise ValueError("these runs read token ids, so 'noise' and 'polysemy' must be 0")
        return self


class ConceptsConfig(ToyConfig):
    """`replicas` independent runs of everything, each with its own vocabulary, data and weights."""

    toy: Literal["concepts"] = "concepts"
    replicas: int = Field(default=5, ge=1, le=100)
    data: Data = Data()
    distributions: tuple[Distribution, ...] = ("qa", "icl", "qa-icl")
    training: Schedule = Schedule()
    test_prompts: Samples = 1000
    growth: Growth | None = Growth()
    emergence: Emergence | None = Emergence()

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        runs: list[tuple[Data, int, int]] = [(self.data, self.training.samples, 3)]
        if self.growth:
            runs.append((self.data, self.growth.samples, 1))
        if self.emergence:
            runs.append((self.emergence.data, self.emergence.samples, len(self.emergence.regimes)))
        for data, samples, models in runs:
            tokens = (data.shots + 1) * (data.prefix + 2) * (samples + self.test_prompts)
            numbers = self.replicas * data.d_model * (tokens + 6 * models * data.d_model)
            if numbers > MAX_NUMBERS:
                raise ValueError(
                    f"this would hold {numbers:,} numbers, over the limit of {MAX_NUMBERS:,}. "
                    "Use fewer replicas or samples, shorter prompts or a smaller 'd_model'"
                )
        return self
