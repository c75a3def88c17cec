"""A hooked language model whose layers do exactly what a test plants in them.

It computes its last position only. Its keys are the tokens before each position, as they are for
an induction head, and its values are the tokens' own embeddings, which are also its unembedding.
"""

from itertools import product
from types import SimpleNamespace

import torch
from torch import nn
from transformer_lens import HookedRootModule
from transformer_lens.hook_points import HookPoint

from taskvec.engine import Engine, load
from taskvec.theories.categorical.words import CATEGORIES
from taskvec.theories.subject import AuditedModel
from tests.tiny import save_tiny, word_tokenizer

NONSENSE = [
    "".join(parts) for parts in product(["ba", "ke", "mi", "zo", "tu", "xa", "qi"], repeat=3)
]
WORDS = [*NONSENSE, *" ".join(CATEGORIES.values()).split()]
WIDTH = 128


class Layer(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.hook_pattern = step, HookPoint()

    def forward(self, resid, model, tokens):
        pattern, resid = self.step(model, tokens, resid)
        self.hook_pattern(pattern[:, None, None])
        return resid


class Block(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.attn, self.hook_resid_post = Layer(step), HookPoint()

    @property
    def original_component(self):
        return self.attn

    def forward(self, resid, model, tokens):
        return self.hook_resid_post(self.attn(resid, model, tokens))


class Planted(HookedRootModule):
    """`step(model, tokens, resid)` gives a layer's attention and the residual after it."""

    def __init__(self, step, n_layers=2):
        super().__init__()
        self.tokenizer = word_tokenizer(WORDS)
        self.cfg = SimpleNamespace(n_layers=n_layers, d_model=WIDTH)
        generator = torch.Generator().manual_seed(0)
        rows = torch.randn(len(self.tokenizer), WIDTH, generator=generator)
        for words in CATEGORIES.values():
            rows[self.tokenizer.encode(words)] += torch.randn(WIDTH, generator=generator)
        self.rows = nn.functional.normalize(rows)
        self.W_U, self.gram = self.rows.T, self.rows @ self.rows.T
        self.b_U = torch.zeros(len(rows))
        self.blocks = nn.ModuleList(Block(step) for _ in range(n_layers))
        self.unembed = nn.ModuleDict({"hook_in": HookPoint()})
        self.setup()

    def similarity(self, tokens):
        """Of the last token, to the token before each position: 1 exactly where they match."""
        return nn.functional.pad(self.gram[tokens[:, -1:], tokens[:, :-1]], (1, 0))

    def copy(self, pattern, tokens):
        return pattern[:, None] @ self.rows[tokens]

    def forward(self, tokens):
        resid = self.rows[tokens[:, -1:]]
        for block in self.blocks:
            resid = block(resid, self, tokens)
        return self.unembed["hook_in"](resid) @ self.W_U


def attending(scores, gain=8):
    """A step that copies the tokens which a softmax of `scores(similarity)` attends to."""

    def step(model, tokens, resid):
        pattern = scores(model.similarity(tokens)).softmax(-1)
        return pattern, resid + gain * model.copy(pattern, tokens)

    return step


def audited(model, **settings):
    return AuditedModel(model, Engine(model), **settings)


def random_weights(folder):
    """A real architecture that has every word and has learned nothing."""
    tokenizer = word_tokenizer(WORDS)
    return audited(load(save_tiny(folder, "llama", tokenizer, num_hidden_layers=2)))
