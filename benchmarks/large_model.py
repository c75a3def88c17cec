"""Peak memory of `probe` and `heads` on a 3-billion-parameter model in bfloat16.

python -m benchmarks.large_model FOLDER

The weights are random, in the shape of Llama 3.2 3B, and are written to FOLDER (6 GiB) once.
"""

import resource
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

import taskvec as tv
from benchmarks.features import alone
from benchmarks.measure import timed

SIZES = {"n_train": 16, "n_dev": 8, "n_test": 16, "shots": 5}


def save(folder):
    config = LlamaConfig(
        hidden_size=3072,
        intermediate_size=8192,
        num_hidden_layers=28,
        num_attention_heads=24,
        num_key_value_heads=8,
        vocab_size=128_256,
        tie_word_embeddings=True,
    )
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.to_empty(device="cpu").tie_weights()
    noise = (0.02 * torch.randn(2**20 + 7)).bfloat16()
    for parameter in model.requires_grad_(False).parameters():
        for part in parameter.view(-1).split(len(noise)):
            part.copy_(noise[: len(part)] + (parameter.ndim == 1))
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained("openai-community/gpt2").save_pretrained(folder)


def measure(folder):
    model = tv.load(folder, device="cpu", dtype="bfloat16")
    weights = sum(p.nbytes for p in model.original_model.parameters()) / 2**30
    jobs = {
        "probe": lambda: tv.probe(model, "present-past", ["state", "difference"], **SIZES),
        "heads": lambda: tv.heads(model, "present-past", prompts=2, **SIZES),
    }
    for name, job in jobs.items():
        _, seconds = timed(job)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(
            f"{name}: {seconds:.0f} s, peak {peak:.1f} GiB, weights {weights:.1f} GiB", flush=True
        )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if not folder.exists():
        alone(save, folder)
    measure(folder)
