"""The concept audit's untrained control, and the cost of the causal inner product.

python benchmarks/concept_audit.py untrained | unembedding
"""

import resource
import sys
import time

import torch
from transformer_lens.tools.analysis.interchange import random_init_bridge

import taskvec as tv
from taskvec import geometry


def untrained() -> None:
    model = random_init_bridge("openai-community/gpt2", seed=0, device="cpu")
    print(tv.audit(model, theories="concepts").table[["id", "verdict", "statistic", "null"]])


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def large_unembedding() -> None:
    """The metric of 256,000 random rows, with a concept and a category measured in it."""
    rows = torch.randn(256_000, 4096, generator=torch.Generator().manual_seed(0))
    before, start = peak_gb(), time.process_time()
    metric = geometry.CausalMetric.fit(rows)
    words = metric.whiten(rows[:2000])
    geometry.leave_one_out(words.view(-1, 2, 4096))
    geometry.category_vector(words)
    seconds = time.process_time() - start
    print(f"rank {metric.rank}: {seconds:.0f} CPU seconds, {peak_gb() - before:.2f} GB beyond it")


if __name__ == "__main__":
    {"untrained": untrained, "unembedding": large_unembedding}[sys.argv[1]]()
