import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestCentroid

from taskvec.engine import Engine, Request
from taskvec.errors import TaskvecError
from taskvec.toys.categorical import data
from taskvec.toys.categorical.classifier import InContextClassifier
from taskvec.toys.categorical.descent import KERNELS
from taskvec.toys.categorical.model import MAX_CONTEXT, DescentTransformer


def functional_descent(x, labels, W, steps, kernel, g):
    n, f = len(labels), np.zeros((len(x), W.shape[1]))
    row = {
        "linear": lambda q: x[:n] @ q / n,
        "rbf": lambda q: np.exp(-g * np.sum((x[:n] - q) ** 2, axis=1)) / n,
        "softmax": lambda q: softmax(g * x[:n] @ q),
    }[kernel]
    for step in steps:
        errors = [W[y] - softmax(W @ f[i]) @ W for i, y in enumerate(labels)]
        f = f + step * np.array([row(q) @ errors for q in x])
    return W @ f[-1]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("seed", "context"), [(0, 1), (1, 20), (2, 150)])
def test_the_blocks_equal_functional_gradient_descent(kernel, seed, context):
    rng = np.random.default_rng(seed)
    W, steps = rng.standard_normal((7, 3)), rng.uniform(0.2, 0.9, (5, 3))
    episodes = data.bumps(W, 2, context, 2, rng).to(torch.float64)
    model = DescentTransformer(2, torch.from_numpy(W), 5, kernel, scale=0.7, learn_embeddings=True)
    model.load_state_dict({**model.state_dict(), "log_steps": torch.from_numpy(steps).log()})
    expected = [
        functional_descent(x, labels, W, steps, kernel, 0.7)
        for x, labels in zip(episodes.x.numpy(), episodes.labels.numpy(), strict=True)
    ]
    for logits in (model(episodes.tokens()), model.logits(episodes)):
        assert np.abs(logits[:, -1].detach().numpy() - expected).max() < 1e-12


def test_in_float32_each_token_erases_itself_at_the_longest_context():
    W = np.random.default_rng(0).standard_normal((4, 2))
    episodes = data.quadrants(W, 1, MAX_CONTEXT, np.random.default_rng(0))
    model = DescentTransformer(2, torch.from_numpy(W).float(), 1)
    _, cache = model.run_with_cache(episodes.tokens())
    assert torch.equal(cache["blocks.0.attn.hook_pattern"][0, 1, :-1, :-1], torch.eye(MAX_CONTEXT))
    found = Engine(model).log_probs([Request(episodes.tokens()[0])])
    torch.testing.assert_close(found, model.logits(episodes)[0].log_softmax(-1))
    with pytest.raises(TaskvecError, match="at most"):
        model(torch.zeros(1, MAX_CONTEXT + 2, 6))


def test_labels_follow_the_true_probabilities_of_their_quadrant():
    rng = np.random.default_rng(0)
    episodes = data.quadrants(rng.standard_normal((6, 2)), 1, 40_000, rng)
    inside = (episodes.x[0, :-1].sign() == episodes.x[0, -1].sign()).all(-1)
    shares = episodes.labels[0, inside].bincount(minlength=6) / inside.sum()
    assert shares.tolist() == pytest.approx(episodes.truth[0, 0].tolist(), abs=0.02)


def test_episodes_from_features_never_ask_about_a_row_they_showed():
    rows, classes = np.arange(60.0)[:, None], np.arange(60) % 6
    episodes = data.from_features(
        rows, classes, 20, np.random.default_rng(0), ways=3, shots=4, queries=2
    )
    labels = torch.cat([episodes.labels, episodes.truth.argmax(-1)], dim=1)
    for drawn, own in zip(episodes.x[..., 0].long(), labels, strict=True):
        assert len(drawn.unique()) == 18
        assert torch.equal(drawn[:, None] % 6 == drawn % 6, own[:, None] == own)


@pytest.fixture(scope="module")
def digits():
    pixels, labels = load_digits(return_X_y=True)
    classifier = InContextClassifier.fit(pixels[labels < 5], labels[labels < 5])
    unseen = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 6))
    return classifier, pixels[unseen], np.array([f"digit {n}" for n in labels[unseen]])


def test_the_classifier_names_classes_that_it_was_never_trained_on(digits):
    classifier, x, y = digits
    predicted = classifier.predict(x[:40], y[:40], x[40:])
    with np.errstate(all="ignore"), pytest.warns(UserWarning):  # Some pixels are always blank.
        centroids = NearestCentroid().fit(x[:40], y[:40]).score(x[40:], y[40:])
    assert np.mean(predicted == y[40:]) > centroids - 0.03 > 0.8
    together, alone = (classifier.probabilities(x[:40], y[:40], q) for q in (x[40:], x[40:41]))
    assert together[:1] == pytest.approx(alone, abs=1e-5)


def test_the_classifier_explains_bad_input(digits):
    classifier, x, y = digits
    for words, mistake in {
        "Give one a row": lambda: classifier.predict(x[:5], y[:4], x),
        "same columns": lambda: classifier.predict(x[:5], y[:5], x[:, :3]),
        "NaN": lambda: classifier.predict(x[:5], y[:5], x * np.nan),
        "matrix of numbers": lambda: classifier.predict([["a"]], ["b"], x),
        "Lower 'ways'": lambda: InContextClassifier.fit(x, y),
        "Did you mean 'rbf'": lambda: InContextClassifier.fit(x, y, ways=2, kernel="rfb"),
    }.items():
        with pytest.raises(TaskvecError, match=words):
            mistake()
