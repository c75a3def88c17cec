"""Every feature at its usual size and at ten times that: seconds, peak memory and floor.

python -m benchmarks.features [--architecture A]... [--no-commands]

The models have random weights, and a shape small enough to finish on a laptop. Each measurement
has a process of its own, so that its peak memory is its own.
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformer_lens  # noqa: F401 - imported once, before the forks.
from transformers.utils import logging

import taskvec as tv
from benchmarks.measure import counted, peak_flops, timed
from tests.tiny import save_tiny, word_tokenizer

_GROUPED = {
    "hidden_size": 512,
    "num_hidden_layers": 3,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 64,
    "intermediate_size": 1408,
    "max_position_embeddings": 2048,
}
SHAPES = {
    "gpt2": {"n_embd": 512, "n_layer": 3, "n_head": 8, "n_positions": 2048},
    "llama": _GROUPED,
    "gemma2": {**_GROUPED, "sliding_window": 4096},
}
USUAL = {"pairs": 500, "shots": 10, "answer": 1, "vocabulary": 16_400}
# Each feature, and the sizes that its work depends on.
FEATURES = {
    "probe": (lambda m, task, v, shots: tv.probe(m, task, shots=shots), [*USUAL]),
    "heads": (lambda m, task, v, shots: tv.heads(m, task, shots=shots), ["shots", "vocabulary"]),
    "extract": (lambda m, task, v, shots: tv.extract(m, task, shots=shots), ["pairs"]),
    "evaluate": (
        lambda m, task, v, shots: tv.evaluate(m, v, task, "shuffled", shots=shots),
        ["shots"],
    ),
    "patch": (lambda m, task, v, _: tv.patch(m, v, [p.input for p in task.pairs[::10]]), ["pairs"]),
}


def save_model(folder, architecture, vocabulary):
    tokenizer = word_tokenizer([f"w{i}" for i in range(vocabulary)])
    save_tiny(folder, architecture, tokenizer, **SHAPES[architecture])


def make_task(pairs, answer, **_):
    def words(start):
        return " ".join(f"w{(7 * start + i) % 9973}" for i in range(answer))

    return tv.Task([(f"w{i % 9973} w{i // 9973}", words(i + 1)) for i in range(pairs)], "random")


def measure(feature, folder, size):
    model, task = tv.load(folder, device="cpu"), make_task(**size)
    vector = tv.Vector.of(model, torch.ones(model.cfg.d_model), 1)
    with counted(model) as arithmetic:
        _, seconds = timed(lambda: FEATURES[feature][0](model, task, vector, size["shots"]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return seconds, peak, arithmetic.flops / peak_flops()


def alone(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, arguments)


def through_python(architecture, root):
    for factor in (1, 10):
        vocabulary = factor * USUAL["vocabulary"]
        alone(save_model, root / f"{architecture}-{vocabulary}", architecture, vocabulary)
    for feature, (_, dimensions) in FEATURES.items():
        sizes = {"usual": USUAL, **{f"{d} ×10": {**USUAL, d: 10 * USUAL[d]} for d in dimensions}}
        if feature == "extract":
            sizes["100,000 pairs"] = {**USUAL, "pairs": 100_000}
        usual = None
        for label, size in sizes.items():
            folder = root / f"{architecture}-{size['vocabulary']}"
            seconds, peak, floor = alone(measure, feature, folder, size)
            usual = usual or seconds
            row = f"{seconds:.1f} | {seconds / usual:.1f} | {seconds / floor:.1f} | {peak:.1f}"
            print(f"| {architecture} | {feature} | {label} | {row} |", flush=True)


def through_commands(model, root):
    task = make_task(**USUAL).save(root / "task.json")
    (root / "sweep.yaml").write_text(
        f"models: [{model}]\ntasks: [{task}]\nmethods: [difference]\nseeds: [0, 1]\n"
    )
    commands = [
        ["--help"],
        ["tasks"],
        ["probe", model, task, "--out", "probe"],
        ["patch", "probe/difference.safetensors", "w1 w0"],
        ["heads", model, task],
        ["sweep", "sweep.yaml"],
    ]
    for command in commands:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "taskvec", *command], cwd=root, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"taskvec {command[0]} failed")
        seconds, peak = time.perf_counter() - start, usage.ru_maxrss / 2**20
        print(f"| | `taskvec {command[0]}` | usual | {seconds:.1f} | | | {peak:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--architecture", action="append", choices=SHAPES)
    parser.add_argument("--no-commands", action="store_true")
    arguments = parser.parse_args()
    logging.disable_progress_bar()
    architectures = arguments.architecture or list(SHAPES)
    print(
        "| Model | Feature | Size | Seconds | × usual | × floor | Peak GiB |\n" + "|---" * 7 + "|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for architecture in architectures:
            through_python(architecture, Path(scratch))
        if not arguments.no_commands:
            model = Path(scratch, f"{architectures[0]}-{USUAL['vocabulary']}")
            through_commands(model, Path(scratch))


if __name__ == "__main__":
    main()
