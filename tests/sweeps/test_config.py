import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import taskvec as tv
from taskvec.results import result as stored
from taskvec.sweeps.config import sweep_config
from taskvec.sweeps.plan import plan
from taskvec.tasks.limits import LIMITS

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": ["x"]}, "Did you mean 'models'"),
        ({"models": [{"name": "x", "revison": "v1"}]}, "Did you mean 'revision'"),
        ({"methods": ["stat"]}, "Did you mean 'state'"),
        ({"methods": []}, "methods"),
        ({"settings": {"shot": 3}}, "Did you mean 'shots'"),
        ({"settings": {"seed": 3}}, "List it under 'seeds'"),
        ({"seeds": []}, "'seeds' is missing or empty"),
        ({"seeds": [True]}, "seeds.0"),
        ({"tasks": None}, "tasks"),
        ({"toys": ["facts"]}, "no use in a sweep of toys × seeds"),
        ({"theories": ["depth"]}, "'methods' has no use"),
        ({"gpus": 1.5}, "whole number"),
        ({"seeds": list(range(10_001))}, "20,002 cells are past the limit"),
        ({"tasks": [{"name": x, "label": "t"} for x in ("antonym", "capitalize")]}, "Two tasks"),
        ({"format_version": 2}, "format_version"),
    ],
)
def test_a_mistake_in_the_config_is_refused_before_any_work(config, changes, message, tmp_path):
    with pytest.raises(tv.TaskvecError, match=message):
        tv.sweep(config | changes, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_paths_start_from_the_config_and_namesakes_go_by_them(config, tmp_path, monkeypatch):
    for language in ("en", "fr"):
        (tmp_path / language).mkdir()
        (tmp_path / language / "past.csv").write_text(f"a,b,c\nx,y,{language}\nz,w,{language}2\n")
    shutil.copytree(config["models"][0], tmp_path / "model")
    (tmp_path / "sweep.yaml").write_text(
        "models: model\nseeds: [1, 1]\ntasks:\n- antonym\n- antonym\n"
        "- {name: en/past.csv, input_column: a, output_column: c}\n"
        "- {name: fr/past.csv, input_column: b, output_column: c}\n"
    )
    monkeypatch.chdir(tmp_path / "en")
    cells = plan(*sweep_config("../sweep.yaml"))
    assert [cell.labels["task"] for cell in cells] == ["antonym", "en/past.csv", "fr/past.csv"]
    assert [cell.task.pairs[0] for cell in cells[1:]] == [("x", ("en",)), ("y", ("fr",))]
    assert {cell.model.folder for cell in cells} == {tmp_path / "model"}


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/sweep_*.yaml")), ids=lambda p: p.name)
def test_the_example_configs_plan_their_cells(path, monkeypatch):
    monkeypatch.setattr("taskvec.sweeps.models.hub_commit", lambda name, revision: "0" * 40)
    cells = plan(*sweep_config(path))
    assert len({cell.key for cell in cells}) == len(cells) > 1
    assert not [cell.cause for cell in cells if hasattr(cell, "cause")]


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def test_files_past_a_limit_are_refused_in_bounded_time_and_memory(tmp_path):
    """The kernel caps the child at 2 GB, and at 2 CPU seconds for each file."""
    bomb = "a0: &a0 [x, x]\n" + "".join(
        f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
    )
    texts = {
        "deep.yaml": "models: " + "[" * 30_000,
        "bomb.yaml": bomb,
        "cells.yaml": f"models: [a, b, c]\ntasks: {['t'] * 99}\nseeds: {list(range(999))}",
        "deep.json": "[" * 1_000_000,
        "long.csv": "a,b\n" * (LIMITS["rows"] + 2),
        "deep.result": '{"settings": {"a": ' + "[" * 1_000_000,
        "many.result": '{"cells": [' + "{}," * stored.MAX_VALUES + "{}]}",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    for suffix in ("yaml", "csv", "result", "safetensors"):
        sparse(tmp_path / f"huge.{suffix}", 2**32)
    script = """
import pathlib, resource, signal, sys
import taskvec as tv
from taskvec.sweeps.config import sweep_config
readers = {".yaml": sweep_config, ".result": tv.SweepResult.load, ".safetensors": tv.Vector.load}
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
for path in pathlib.Path(sys.argv[1]).iterdir():
    signal.setitimer(signal.ITIMER_PROF, 2)
    try:
        readers.get(path.suffix, tv.Task.load)(path)
    except tv.TaskvecError as error:
        print(path.name, "limit" in str(error) or "too large" in str(error), flush=True)
signal.setitimer(signal.ITIMER_PROF, 0)
tv.sweep
assert "ray" not in sys.modules, "Only --ray may import Ray."
"""
    run = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert sorted(run.stdout.splitlines()) == sorted(f"{p.name} True" for p in tmp_path.iterdir())
