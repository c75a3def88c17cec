"""The descent transformer as a few-shot classifier for any feature matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from jaxtyping import Float
from numpy import ndarray
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression

from taskvec.errors import TaskvecError
from taskvec.stats import stream
from taskvec.toys.categorical.data import Episodes, from_features
from taskvec.toys.categorical.descent import DescentKernel
from taskvec.toys.categorical.model import MAX_CONTEXT, DescentTransformer
from taskvec.toys.categorical.runs import episode_fit
from taskvec.toys.config import Optimization, ToyConfig
from taskvec.toys.trainer import run

_PLAN = Optimization(method="adam", steps=200, lr=0.1, schedule="cosine")
_PROBE_L2 = 1e-3


def standardised(episodes: Episodes) -> Episodes:
    """Inputs less their context's mean, at unit length. No query affects any other input."""
    x = episodes.x - episodes.x[:, : episodes.labels.shape[1]].mean(1, keepdim=True)
    return Episodes(torch.nn.functional.normalize(x, dim=-1), episodes.labels, episodes.truth)


def fit_steps(
    episodes: Episodes, n_blocks: int, kernel: DescentKernel, seed: int
) -> DescentTransformer:
    """Learn the step sizes and the kernel's scale on unit-length inputs, with W = I."""
    d, ways = episodes.x.shape[-1], episodes.truth.shape[-1]
    with torch.inference_mode(False), torch.enable_grad():
        model = DescentTransformer(d, torch.eye(ways), n_blocks, kernel, step=np.e**2, scale=np.e)
        fit = episode_fit(model, model.logits, lambda: episodes, _PLAN, 16, seed)
        run(fit, ToyConfig(toy="categorical", seed=seed), "step sizes")
    return model


def probe_accuracy(episodes: Episodes) -> Float[ndarray, " batch"]:
    """The accuracy of a logistic regression fitted to each episode's context."""
    n = episodes.labels.shape[1]
    probe = LogisticRegression(C=1 / (_PROBE_L2 * n), max_iter=1000)
    logits = [
        probe.fit(x[:n], labels).predict_proba(x[n:])
        for x, labels in zip(episodes.x.double().numpy(), episodes.labels.numpy(), strict=True)
    ]
    return episodes.accuracy(torch.from_numpy(np.array(logits))).numpy()


@dataclass(frozen=True, eq=False)
class InContextClassifier:
    """Learns a handful of step sizes on some classes, then classifies new classes from examples.

    classifier = InContextClassifier.fit(features, labels)
    classifier.predict(examples, their_labels, queries)
    """

    model: DescentTransformer

    @classmethod
    def fit(
        cls,
        features: ArrayLike,
        labels: ArrayLike,
        *,
        ways: int = 5,
        shots: int = 10,
        n_blocks: int = 3,
        kernel: DescentKernel = "linear",
        seed: int = 0,
    ) -> Self:
        """Train on episodes of `ways` classes with `shots` examples each, and two queries."""
        x, y = _labelled(features, labels)
        names, sizes = np.unique(y, return_counts=True)
        if ways < 2 or min(shots, n_blocks) < 1 or ways * shots > MAX_CONTEXT:
            raise TaskvecError(
                "Use ways of 2 or more, shots and n_blocks of 1 or more, and at most "
                f"{MAX_CONTEXT} examples (ways × shots)."
            )
        if len(names) < ways or sizes.min() < shots + 2:
            raise TaskvecError(
                f"Training needs {ways} classes, and {shots + 2} rows in every class. There are "
                f"{len(names)}, and the smallest has {sizes.min()}. Lower 'ways' or 'shots'."
            )
        episodes = from_features(
            x, y, 256, stream(seed, "train"), ways=ways, shots=shots, queries=2
        )
        return cls(fit_steps(standardised(episodes), n_blocks, kernel, seed))

    @torch.no_grad()
    def probabilities(
        self, examples: ArrayLike, labels: ArrayLike, queries: ArrayLike
    ) -> Float[ndarray, "query class"]:
        """Columns follow `numpy.unique(labels)`. The classes need not be those of training."""
        (context, y), asked = _labelled(examples, labels), _matrix(queries)
        if asked.shape[1] != context.shape[1]:
            raise TaskvecError(
                f"The queries have {asked.shape[1]} features and the examples "
                f"{context.shape[1]}. Give both the same columns."
            )
        if len(context) > MAX_CONTEXT:
            raise TaskvecError(f"There are {len(context)} examples. Use at most {MAX_CONTEXT}.")
        names, indices = np.unique(y, return_inverse=True)
        model = DescentTransformer(
            context.shape[1], torch.eye(len(names)), self.model.cfg.n_layers, self.model.kernel
        )
        model.load_state_dict({**self.model.state_dict(), "W": model.W})
        x = torch.from_numpy(np.concatenate([context, asked]))[None]
        unknown = torch.zeros(1, len(asked), len(names))
        episode = standardised(Episodes(x, torch.from_numpy(indices)[None], unknown))
        return model.logits(episode)[0].softmax(-1).numpy()

    def predict(self, examples: ArrayLike, labels: ArrayLike, queries: ArrayLike) -> ndarray:
        best = self.probabilities(examples, labels, queries).argmax(-1)
        return np.unique(np.asarray(labels))[best]


def _matrix(features: ArrayLike) -> Float[ndarray, "row d"]:
    if isinstance(features, torch.Tensor):
        features = features.detach().float().cpu().numpy()
    try:
        x = np.asarray(features, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise TaskvecError(f"Features must be a matrix of numbers: {error}.") from error
    if x.ndim != 2 or not x.size or not np.isfinite(x).all():
        raise TaskvecError(
            f"Features of shape {x.shape} must be rows × columns, with no NaN or infinity."
        )
    return x


def _labelled(features: ArrayLike, labels: ArrayLike) -> tuple[ndarray, ndarray]:
    x, y = _matrix(features), np.asarray(labels)
    if y.shape != (len(x),):
        raise TaskvecError(
            f"There are {len(x)} rows, and labels of shape {y.shape}. Give one a row."
        )
    return x, y
