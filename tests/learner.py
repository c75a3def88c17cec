"""A small model, trained in seconds, that does four tasks in context."""

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from taskvec.tasks import Task
from tests.tiny import save_tiny, word_tokenizer

WORDS = [f"w{i}" for i in range(28)]
# The tasks a and b agree on eight words, so that demonstrations can be ambiguous.
TASKS = [
    Task({w: ("a" if name == "b" and i < 8 else name) + w for i, w in enumerate(WORDS)}, name)
    for name in "abcd"
]


def save_learner(folder):
    tokenizer = word_tokenizer([*WORDS, *(pair.output for task in TASKS for pair in task)])
    save_tiny(folder, "llama", tokenizer, num_hidden_layers=2)
    plain = AutoModelForCausalLM.from_pretrained(folder)
    lines = torch.tensor(
        [[tokenizer.encode(f"Q: {x} A: {y}") for x, (y,) in task] for task in TASKS]
    )
    optimiser, random = torch.optim.Adam(plain.parameters(), 0.01), np.random.default_rng(0)
    for _ in range(250):
        tokens = lines[random.integers(4, size=(16, 1)), random.integers(28, size=(16, 6))]
        tokens = torch.nn.functional.pad(tokens.flatten(1), (1, 0))
        logits = plain(tokens).logits[:, 3::4]
        torch.nn.functional.cross_entropy(logits.mT, tokens[:, 4::4]).backward()
        optimiser.step()
        optimiser.zero_grad()
    plain.save_pretrained(folder)
    return str(folder)
