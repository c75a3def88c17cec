"""Kills and full disks. Children are forked, which spares each the imports."""

import itertools
import multiprocessing
import os
import resource
import signal
import sys
import time

import pandas as pd
import pytest
import torch

import taskvec as tv
from taskvec.stats import stream

pytestmark = [
    pytest.mark.usefixtures("no_reports"),
    pytest.mark.filterwarnings("ignore:.*use of fork"),
]


def forked(function, *arguments):
    def child():
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
        function(*arguments)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    return process


def exit_code(process):
    process.join(300)
    process.kill()
    return process.exitcode


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def sweep_for(seconds, config, out):
    signal.signal(signal.SIGPROF, die)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    tv.sweep(config, out=out)


def sweep_until_write(number, config, out):
    """Writes are too brief for a timer to hit: die just before a file is made, named or removed."""
    count = itertools.count()

    def watch(event, arguments):
        writes = event in ("os.rename", "os.remove") or (event == "open" and arguments[1] == "w")
        if writes and str(arguments[0]).startswith(str(out)) and next(count) == number:
            die()

    sys.addaudithook(watch)
    tv.sweep(config, out=out)


def assert_same(result, unbroken):
    pd.testing.assert_frame_equal(result.table, unbroken.table)
    for cell, twin in zip(result.open_all(), unbroken.open_all(), strict=True):
        assert cell.methods == twin.methods
        for name, vector in twin.vectors.items():
            torch.testing.assert_close(cell.vectors[name].tensor, vector.tensor)


def test_twenty_kills_at_random_moments_leave_the_same_table(config, unbroken, tmp_path):
    started = time.process_time()
    tv.sweep({**config, "models": config["models"][:1]}, out=tmp_path / "half")
    half = time.process_time() - started
    random, kills, outs, finished = stream(0, "kills"), 0, [tmp_path / "0"], {}
    while kills < 20:
        out = outs[-1]
        if kills % 2:
            code = exit_code(forked(sweep_for, random.uniform(0.001, 2 * half), config, out))
        else:
            code = exit_code(forked(sweep_until_write, random.integers(24), config, out))
        assert code in (0, -signal.SIGKILL)
        for path in out.glob("cells/*/*/result.json"):
            assert set(tv.ProbeResult.load(path).vectors) == set(config["methods"])
            assert finished.setdefault(path, path.stat().st_mtime_ns) == path.stat().st_mtime_ns
        if code:
            kills += 1
        else:
            outs.append(tmp_path / str(len(outs)))
    for out in outs:
        assert_same(tv.sweep(config, out=out), unbroken)
        assert not list(out.rglob("*.part"))


def test_two_sweeps_at_once_end_in_one_whole_result(config, unbroken, tmp_path):
    def sweep_or_yield():
        try:
            tv.sweep(config, out=tmp_path)
        except tv.TaskvecError as error:
            assert "Another sweep is running" in str(error)

    assert [exit_code(process) for process in [forked(sweep_or_yield) for _ in range(2)]] == [0, 0]
    assert_same(tv.SweepResult.load(tmp_path), unbroken)


def test_a_full_disk_stops_the_sweep_and_spares_its_cells(config, unbroken, tmp_path):
    out, message = tmp_path / "out", multiprocessing.SimpleQueue()
    tv.sweep({**config, "seeds": [0]}, out=out)

    def sweep_without_room():
        sys.stderr = sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115 - pytest's are files.
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        with pytest.raises(tv.TaskvecError) as caught:
            tv.sweep(config, out=out)
        message.put(str(caught.value))

    assert exit_code(forked(sweep_without_room)) == 0
    said = message.get()
    assert "Cannot write" in said and "(2 of 4) are safe. Make room" in said
    assert len(tv.SweepResult.load(out).open_all()) == 2
    assert_same(tv.sweep(config, out=out), unbroken)
