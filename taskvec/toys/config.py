"""The settings that all toys share."""

import math
from typing import Literal

from pydantic import Field

from taskvec.configs import Settings

FORMAT_VERSION = 1
MAX_STEPS = 1_000_000


class Optimization(Settings):
    """How one model is trained. With `sgd` and `adam`, `weight_decay` is an L2 penalty."""

    method: Literal["sgd", "adam", "adamw"] = "sgd"
    steps: int = Field(ge=0, le=MAX_STEPS)
    lr: float = Field(ge=0, le=1e12)
    weight_decay: float = Field(default=0.0, ge=0, le=1e6)
    schedule: Literal["constant", "cosine"] = "constant"
    warmup: int = Field(default=0, ge=0, le=MAX_STEPS)
    clip: float | None = Field(default=None, gt=0, description="Largest norm of the gradient.")

    def rate(self, step: int) -> float:
        """The learning rate of the update that follows `step` earlier ones."""
        ramp = min(1.0, (step + 1) / self.warmup) if self.warmup else 1.0
        cosine = self.schedule == "cosine"
        return self.lr * ramp * ((1 + math.cos(math.pi * step / self.steps)) / 2 if cosine else 1)


class ToyConfig(Settings):
    """The base of each toy's config, which gives `toy` a default and adds its own keys."""

    format_version: int = Field(default=FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    toy: str
    seed: int = Field(default=0, ge=0, lt=2**32)
    checkpoint_every: int = Field(default=100, ge=1)
