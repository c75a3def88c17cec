"""The protocol's settings and its score, which every method and evaluation shares."""

from typing import Any, Self

from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, field_validator

from taskvec import stats
from taskvec.configs import Settings, validated
from taskvec.engine import Marks
from taskvec.results import Role, Series
from taskvec.stats import Estimate
from taskvec.storage import StrPath
from taskvec.tasks import Task, Template

# A task, the name of a built-in, or the path of a file.
TaskSource = Task | StrPath


class Protocol(Settings):
    """`n_train`, `n_dev` and `n_test` are the most queries taken from each split."""

    shots: int = Field(default=10, ge=1, le=10_000)
    seed: int = 0
    template: Template = Template()
    n_train: int = Field(default=128, ge=1)
    n_dev: int = Field(default=50, ge=2)
    n_test: int = Field(default=200, ge=2)
    head_prompts: int = Field(default=25, ge=2, le=100_000)

    @field_validator("template", mode="before")
    @classmethod
    def _from_pattern(cls, template: Any) -> Any:
        return template if isinstance(template, dict) else Template.of(template)


def protocol_of(**settings: Any) -> Protocol:
    return validated(settings, Protocol)


class Score(BaseModel):
    """Whole-answer and first-token accuracy on `n` queries, with 95% Wilson intervals."""

    model_config = ConfigDict(frozen=True)

    accuracy: float
    interval: tuple[float, float]
    first_token: float
    first_token_interval: tuple[float, float]
    n: int

    @classmethod
    def of(cls, correct: ArrayLike, first_token: ArrayLike) -> Self:
        whole, first = stats.proportion(correct), stats.proportion(first_token)
        return cls(
            accuracy=whole.value,
            interval=whole.interval,
            first_token=first.value,
            first_token_interval=first.interval,
            n=whole.n,
        )

    @classmethod
    def of_marks(cls, marks: Marks) -> Self:
        return cls.of(marks.correct, marks.first_token)

    @property
    def estimate(self) -> Estimate:
        return Estimate(value=self.accuracy, low=self.interval[0], high=self.interval[1], n=self.n)

    def row(self) -> dict[str, Any]:
        return self.model_dump(include={"accuracy", "interval", "first_token", "n"})

    def level(self, label: str, role: Role) -> Series:
        """This accuracy as a line across a chart."""
        return Series(label=label, y=[self.accuracy], role=role)
