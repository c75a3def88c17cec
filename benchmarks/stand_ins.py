"""Models with random weights, and tasks, of any size. A word is a token."""

from functools import cache
from itertools import chain, count, islice

import torch
from transformers import AutoConfig, AutoModelForCausalLM

import taskvec as tv
from taskvec.tasks.concepts import CONCEPTS
from taskvec.theories.categorical.words import CATEGORIES
from tests.tiny import word_tokenizer

_GROUPED = {
    "hidden_size": 512,
    "num_hidden_layers": 4,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 64,
    "intermediate_size": 1408,
    "max_position_embeddings": 2048,
}
SMALL = {
    "gpt2": {"n_embd": 512, "n_layer": 4, "n_head": 8, "n_positions": 2048},
    "llama": _GROUPED,
    "gemma2": _GROUPED,
}
LLAMA_3B = {
    "hidden_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 24,
    "num_key_value_heads": 8,
    "intermediate_size": 8192,
    "tie_word_embeddings": True,
}


@cache
def english():
    """The words that the built-in concepts and categories use."""
    pairs = (pair for name in CONCEPTS for pair in tv.load_concept(name))
    texts = chain(
        CATEGORIES.values(),
        (f"{pair.input} {pair.output}" for pair in pairs),
        *tv.Hierarchy.load().members.values(),
    )
    return sorted({word for text in texts for word in text.split()})


def save_model(folder, architecture, shape, vocabulary, dtype=torch.float32, device="cpu"):
    words = chain(english(), (f"w{i}" for i in count()))
    tokenizer = word_tokenizer(islice(words, vocabulary - 5))
    ids = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1, "vocab_size": len(tokenizer)}
    torch.manual_seed(0)
    with torch.device(device):
        config = AutoConfig.for_model(architecture, **shape, **ids)
        AutoModelForCausalLM.from_config(config, dtype=dtype).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def random_task(pairs, answer, name="random"):
    """Two-word inputs, and answers of `answer` words."""
    words, offset = english(), sum(name.encode())

    def phrase(*places):
        return " ".join(words[place % len(words)] for place in places)

    rows = (
        (phrase(i, i // len(words)), phrase(*range(7 * i + offset, 7 * i + offset + answer)))
        for i in range(pairs)
    )
    return tv.Task(rows, name)
