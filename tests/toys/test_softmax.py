import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from taskvec.engine import Engine, Request
from taskvec.toys.softmax import dynamics
from taskvec.toys.softmax.model import Features, LookupLayer, frequencies


@pytest.mark.parametrize("seed", range(3))
def test_the_layer_attends_as_the_reduction_says_and_never_to_the_query(seed):
    rng = np.random.default_rng(seed)
    features, layer = Features.random(frequencies(4, 0.4), 6, rng), LookupLayer(6).double()
    layer.load_state_dict({"Q": torch.from_numpy(rng.standard_normal((6, 6)))})
    (tokens,), _ = features.prompts(1, 30, rng, torch.float64)
    x, y = tokens[:, :-1].numpy(), tokens[:-1, -1].numpy()
    weights = np.exp(x[:-1] @ layer.Q.detach().numpy() @ x[-1])
    weights /= weights.sum()
    assert layer(tokens[None]).item() == pytest.approx(weights @ y, abs=1e-12)

    pattern = Engine(layer).read([Request(tokens)], "pattern")[0, 0, 0].numpy()
    assert pattern == pytest.approx([*weights, 0], abs=1e-12)
    *keys, query = (x @ features.basis.numpy().T).argmax(1)
    reduced = dynamics.attention(features.bilinear(layer.Q)[query], np.bincount(keys, minlength=4))
    assert reduced == pytest.approx(np.bincount(keys, weights, 4), abs=1e-12)


def test_prompts_have_the_asked_frequencies_and_one_label_for_each_feature():
    rng = np.random.default_rng(0)
    features = Features.random(frequencies(4, 0.7), 4, rng)
    tokens, labels = features.prompts(50, 200, rng)
    which = (tokens[..., :-1] @ features.basis.float().T).argmax(-1)
    assert which.flatten().bincount() / which.numel() == pytest.approx([0.7, *[0.1] * 3], abs=0.02)
    same = which[:, :-1] == which[:, -1:]
    assert torch.equal(tokens[:, :-1, -1][same], labels[:, None].expand(-1, 200)[same])


def test_a_trajectory_averages_attention_and_loss_over_its_contexts():
    rng = np.random.default_rng(0)
    scores, counts = rng.standard_normal((3, 5, 5)), rng.multinomial(7, frequencies(5), 20)
    run = dynamics.Trajectory(np.arange(3.0), scores, counts)
    attended = dynamics.attention(scores[:, None], counts[:, None])
    assert run.loss == pytest.approx(dynamics.loss(attended).mean(1))
    assert run.on_target == pytest.approx(np.diagonal(attended, axis1=2, axis2=3).mean(1))


def test_the_closed_form_is_the_time_that_gradient_flow_takes():
    shares, time = frequencies(8), dynamics.time_to_attend(0.8, 8)

    def flow(_, scores):
        return -dynamics.gradient(dynamics.attention(scores[None], shares))[0] / 8

    end = solve_ivp(flow, (0, time), np.zeros(8), rtol=1e-10, atol=1e-12).y[:, -1]
    assert dynamics.attention(end, shares)[0] == pytest.approx(0.8, abs=1e-7)


def test_the_phase_of_suppression_needs_enough_features():
    runs = (dynamics.limit_form(frequencies(size, 0.5), 300) for size in (4, 16))
    few, many = (dynamics.rare_phase_ends(run)["I"] for run in runs)
    assert few <= 1 and many > 200
