"""The geometry against NumPy, SciPy and scikit-learn, in float64."""

import numpy as np
import pytest
import torch
from scipy.linalg import subspace_angles
from sklearn.covariance import ledoit_wolf
from sklearn.linear_model import LinearRegression
from sklearn.metrics.pairwise import cosine_similarity

from taskvec import geometry
from taskvec.errors import TaskvecError


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def test_cosines_are_scikit_learns_and_a_zero_vector_has_none():
    a, b = np.vstack([normal(4, 7), np.zeros(7)]), normal(3, 7)
    np.testing.assert_allclose(geometry.cosines(a, b), cosine_similarity(a, b))


def test_leave_one_out_refits_the_direction_without_each_pair():
    pairs = normal(9, 2, 6) + np.array([0, 1])[:, None]
    steps = pairs[:, 1] - pairs[:, 0]
    expected = [
        cosine_similarity([step], [np.delete(steps, i, 0).mean(0)]).item()
        for i, step in enumerate(steps)
    ]
    np.testing.assert_allclose(geometry.leave_one_out(pairs), expected)
    mean = steps.mean(0)
    np.testing.assert_allclose(geometry.concept_direction(pairs), mean / np.linalg.norm(mean))


@pytest.mark.parametrize("members", [5, 19, 20, 200])
def test_a_category_vector_is_parks_estimator(members):
    rows = normal(members, 20) @ normal(20, 20, seed=1) + 2
    mean = rows.mean(0)
    direction = np.linalg.pinv(ledoit_wolf(rows)[0]) @ mean
    direction /= np.linalg.norm(direction)
    vector = geometry.category_vector(rows)
    np.testing.assert_allclose(vector, mean @ direction * direction, atol=1e-9)
    assert float(geometry.category_projection(rows, vector).mean()) == pytest.approx(1)


def test_degenerate_categories_stay_finite():
    same = np.ones((4, 6))
    np.testing.assert_allclose(geometry.category_vector(same), same[0])
    assert geometry.category_vector(normal(2, 6)).isfinite().all()
    assert not geometry.category_projection(same, geometry.category_vector(0 * same)).any()


def test_noise_looks_like_a_hierarchy_only_when_the_child_is_fitted_on_the_parents_words():
    words = normal(3, 60, 400)
    parent, other, again = map(geometry.category_vector, words)
    nested = geometry.category_vector(words[0, :20])
    assert abs(geometry.hierarchy_cosine(parent, nested)) < 0.05
    assert geometry.hierarchy_cosine(parent, other) == pytest.approx(-(0.5**0.5), abs=0.1)
    assert abs(geometry.hierarchy_cosine(parent, other, again)) < 0.15


def test_a_regular_simplex_is_orthogonal_to_its_centre_and_a_line_is_flat():
    axes = np.eye(6)
    regular = geometry.simplex(axes[:4], axes[:4].mean(0))
    assert regular.dimension == 3
    assert (regular.thickness, regular.parent_share) == pytest.approx((1, 0))
    line = geometry.simplex(np.outer([1, 2, 3], axes[0]), axes[0] + axes[1])
    assert (line.dimension, line.thickness, line.parent_share) == pytest.approx((1, 0, 0.5))


def test_overlap_is_the_mean_squared_cosine_of_the_principal_angles():
    a, b = normal(3, 10), normal(5, 10)
    expected = np.mean(np.cos(subspace_angles(a.T, b.T)) ** 2)
    assert geometry.subspace_overlap(np.vstack([a, a]), b) == pytest.approx(expected)


def test_the_share_in_a_span_is_a_regressions_r_squared():
    vector, spanning = normal(10), normal(4, 10)
    rest = np.linalg.lstsq(spanning.T, vector)[1].item()
    assert geometry.share_in_span(vector, spanning) == pytest.approx(1 - rest / (vector @ vector))


def test_the_additive_split_is_a_regression_on_task_and_query():
    grid = normal(3, 5, 4) + normal(3, 1, 4) + normal(5, 4)
    design = np.hstack([np.repeat(np.eye(3), 5, 0), np.tile(np.eye(5), (3, 1))])
    cells = grid.reshape(15, 4)
    fitted = LinearRegression().fit(design, cells).predict(design)
    split = geometry.additive_split(grid)
    np.testing.assert_allclose(split.additive.reshape(15, 4), fitted)
    unexplained = ((cells - fitted) ** 2).sum() / ((cells - cells.mean(0)) ** 2).sum()
    assert split.shares["interaction"] == pytest.approx(unexplained)
    held_out = [
        LinearRegression().fit(np.delete(design, i, 0), np.delete(cells, i, 0)).predict(design)[i]
        for i in range(15)
    ]
    np.testing.assert_allclose(geometry.predict_from_others(grid).reshape(15, 4), held_out)


def test_half_precision_tensors_are_measured_in_float64():
    big = torch.full((2, 4), 60_000.0, dtype=torch.float16)
    assert geometry.cosines(big).tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: geometry.concept_direction(normal(5, 3, 4)),
        lambda: geometry.leave_one_out(normal(1, 2, 4)),
        lambda: geometry.category_vector(normal(1, 4)),
        lambda: geometry.additive_split(normal(3, 1, 4)),
        lambda: geometry.subspace_overlap(normal(3, 4), normal(3, 5)),
        lambda: geometry.cosines(np.zeros((0, 4))),
    ],
)
def test_wrong_shapes_are_refused(mistake):
    with pytest.raises(TaskvecError):
        mistake()
