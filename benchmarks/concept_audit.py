"""The cost of the concept audit and of the causal inner product, and the audit's untrained control.

python benchmarks/concept_audit.py gpt2 | untrained | unembedding
"""

import resource
import sys
import time

import torch

from taskvec import geometry

GPT2 = "openai-community/gpt2"


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def audit_gpt2(trained: bool) -> None:
    from transformer_lens.tools.analysis.interchange import random_init_bridge

    from taskvec.engine import load
    from taskvec.theories.audit import audit

    model = load(GPT2, device="cpu") if trained else random_init_bridge(GPT2, seed=0, device="cpu")
    print(audit(model, theories=["concepts"]).table[["id", "verdict", "statistic", "null"]])
    print(f"{time.process_time():.0f} CPU seconds from start-up, and {peak_gb():.2f} GB at most")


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
    {
        "gpt2": lambda: audit_gpt2(trained=True),
        "untrained": lambda: audit_gpt2(trained=False),
        "unembedding": large_unembedding,
    }[sys.argv[1]]()
