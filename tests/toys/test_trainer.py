from dataclasses import replace

import numpy as np
import pytest
import torch

from taskvec.errors import TaskvecError
from taskvec.toys.checkpoint import Checkpoint, checkpoint_file
from taskvec.toys.config import Optimization, ToyConfig
from taskvec.toys.toy import Fit, Toy, generator
from taskvec.toys.trainer import Diverged, restore_toy, run, train_toy


class Regression(ToyConfig):
    toy: str = "regression"
    checkpoint_every: int = 4
    optimization: Optimization = Optimization(steps=14, lr=0.05)


def fit_of(config, stop_at=None):
    model = torch.nn.Linear(3, 1)
    with torch.no_grad():
        model.weight.fill_(1)
        model.bias.fill_(1)

    def loss(step):
        if step == stop_at:
            raise KeyboardInterrupt
        return model(torch.randn(8, 3, generator=generator(config.seed, step))).square().mean()

    return Fit(
        model,
        loss,
        config.optimization,
        rates={"bias": 0.5},
        measure=lambda: {"weight": model.weight[0]},
        measure_at={3, 8, 9},
        snapshot_at={3, 9},
    )


def toy(stop_at=None):
    return Toy(Regression, lambda c: {"first": fit_of(c), "second": fit_of(c, stop_at)})


def test_training_is_a_plain_torch_loop_with_groups_decay_and_clipping():
    plan = {"method": "adamw", "weight_decay": 0.1, "schedule": "cosine", "clip": 0.5}
    config = Regression(optimization=plan)
    ours, theirs = fit_of(config), fit_of(config)
    run(ours, config, "model")
    groups = [{"params": theirs.model.weight}, {"params": theirs.model.bias, "lr": 0.025}]
    optimizer = torch.optim.AdamW(groups, lr=0.05, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 14)
    for step in range(14):
        optimizer.zero_grad()
        theirs.loss(step).backward()
        torch.nn.utils.clip_grad_norm_(theirs.model.parameters(), 0.5)
        optimizer.step()
        schedule.step()
    torch.testing.assert_close(ours.model.state_dict(), theirs.model.state_dict())


@pytest.mark.parametrize("method", ["sgd", "adam", "adamw"])
@pytest.mark.parametrize("stop_at", [0, 1, 9, 14])
def test_a_resumed_run_equals_an_unbroken_one_bit_for_bit(tmp_path, method, stop_at):
    config = Regression(optimization={"method": method, "schedule": "cosine", "warmup": 6})
    unbroken = train_toy(toy(), config)
    with pytest.raises(KeyboardInterrupt):
        train_toy(toy(stop_at), config, tmp_path)
    # Stopping at step 0 again would show that it had started over.
    resumed = train_toy(toy(0 if stop_at > 4 else None), config, tmp_path)
    for other in resumed, restore_toy(toy(), config, tmp_path):
        assert other.models["second"].weight.equal(unbroken.models["second"].weight)
        assert other.model_at("second", 3).bias.equal(unbroken.model_at("second", 3).bias)
        history, wanted = other.history["second"], unbroken.history["second"]
        assert (history.steps, history.losses) == ([0, 3, 8, 9, 14], wanted.losses)
        assert np.array_equal(history["weight"], wanted["weight"])


def test_a_diverging_run_stops_and_keeps_its_last_good_checkpoint(tmp_path):
    config = Regression(optimization={"lr": 3, "steps": 100}, checkpoint_every=2)
    with pytest.raises(Diverged, match=r"diverged at step \d+.*keeps step [1-9].*learning rate"):
        train_toy(toy(), config, tmp_path)
    kept, fit = Checkpoint.read(tmp_path / checkpoint_file("first"), config), fit_of(config)
    fit.model.load_state_dict(kept.weights)
    assert fit.loss(kept.step) < fit.blow_up * kept.history.losses[0]
    with pytest.raises(TaskvecError, match="stopped at step"):
        restore_toy(toy(), config, tmp_path)


def test_a_rate_of_zero_freezes_a_parameter_against_weight_decay_too():
    config = Regression(optimization={"weight_decay": 1})
    fit = replace(fit_of(config), rates={"bias": 0})
    run(fit, config, "model")
    assert fit.model.bias.item() == 1 != fit.model.weight[0, 0].item()


def test_a_checkpoint_of_other_settings_or_a_damaged_one_is_refused(tmp_path):
    train_toy(toy(), Regression(), tmp_path)
    with pytest.raises(TaskvecError, match="other settings"):
        train_toy(toy(), Regression(seed=1), tmp_path)
    path = tmp_path / checkpoint_file("first")
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(TaskvecError, match="not a whole checkpoint"):
        train_toy(toy(), Regression(), tmp_path)


def test_training_works_under_the_callers_no_grad_and_leaves_it_on():
    with torch.no_grad():
        losses = train_toy(toy(), Regression()).history["first"].losses
        assert not torch.is_grad_enabled()
    assert losses[-1] < losses[0] / 2


def test_a_checkpoint_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "sparse.safetensors").open("wb") as file:
        file.truncate(2**32 + 1)
    with pytest.raises(TaskvecError, match="limit of 4 GiB"):
        Checkpoint.read(tmp_path / "sparse.safetensors", Regression())
