"""One descent step as a language model, and the ordinary one-layer transformer to compare with.

In the descent form the inputs x are positions and the labels are tokens. The query is the
position to be predicted, the key and query maps are diagonal, and a value is the token's
embedding less the mean embedding. Both models tie the unembedding to the embedding.
"""

import math
from typing import cast

import torch
from jaxtyping import Float, Int
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformer_lens import HookedRootModule

from taskvec.errors import TaskvecError
from taskvec.toys.attention import AttentionBlock, Head, Shape
from taskvec.toys.toy import generator

MAX_NEW_TOKENS = 10_000


def _normal(*shape: int, rng: torch.Generator, scale: float = 1.0) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape, generator=rng) * scale / math.sqrt(shape[-1]))


def _normed(resid: Float[Tensor, "batch pos d"]) -> Float[Tensor, "batch pos d"]:
    return nn.functional.layer_norm(resid, resid.shape[-1:])


class TextModel(HookedRootModule):
    """One attention layer, in which every head has the model's full width, and an optional MLP."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        *,
        descent: bool,
        mlp: bool,
        width: int,
        n_heads: int,
        context: int,
        seed: int,
    ) -> None:
        super().__init__()
        rng = generator(seed, "text model")
        self.vocabulary, self.descent, self.context = tokenizer, descent, context
        self.cfg = Shape(n_layers=1, d_model=width, n_heads=n_heads)
        self.W_E = _normal(tokenizer.get_vocab_size(), width, rng=rng)
        # Smooth in the position, since diagonal maps can only compare like with like.
        angles = torch.arange(context + 1.0)[:, None] / context ** torch.linspace(0, 1, width // 2)
        self.W_pos = nn.Parameter(torch.cat([angles.sin(), angles.cos()], 1) / math.sqrt(width))
        # The descent form has no values of its own, and the diagonals of its query and key maps.
        maps = (2, n_heads, width) if descent else (3, n_heads, width, width)
        self.W_attention = _normal(*maps, rng=rng)
        self.W_O = _normal(n_heads, width, width, rng=rng, scale=0.1)
        self.W_in = _normal(4 * width * mlp, width, rng=rng)
        self.W_out = _normal(4 * width * mlp, width, rng=rng, scale=0.02)
        self.blocks = nn.ModuleList([AttentionBlock()])
        self.setup()

    def parameter_counts(self) -> dict[str, int]:
        return {
            "query, key, value": self.W_attention.numel(),
            "attention output": self.W_O.numel(),
            "MLP": self.W_in.numel() + self.W_out.numel(),
            "embeddings": self.W_E.numel() + self.W_pos.numel(),
        }

    def forward(self, tokens: Int[Tensor, "batch pos"]) -> Float[Tensor, "batch pos vocab"]:
        block = cast(AttentionBlock, self.blocks[0])
        length, width = tokens.shape[1], self.cfg.d_model
        if length > self.context:
            raise TaskvecError(f"{length} tokens do not fit the model's context of {self.context}.")
        embedded = nn.functional.embedding(tokens, self.W_E)
        causal = torch.ones(length, length, dtype=torch.bool, device=tokens.device).tril()
        maps = zip(*self.W_attention, self.W_O, strict=True)
        if self.descent:
            resid, x = block.hook_resid_pre(torch.zeros_like(embedded)), _normed(self.W_pos[None])
            eye = torch.eye(width).to(x) * math.sqrt(width)
            heads = [Head(eye * q, torch.diag(k), eye, W_O) for q, k, W_O in maps]
            values = embedded - self.W_E.mean(0)
            attended = block.attn(heads, x[:, 1 : length + 1], x[:, :length], causal, values)
        else:
            resid = block.hook_resid_pre(embedded + self.W_pos[:length])
            heads = [Head(W_Q / math.sqrt(width), W_K, W_V, W_O) for W_Q, W_K, W_V, W_O in maps]
            attended = block.attn(heads, _normed(resid), _normed(resid), causal)
        resid = resid + block.hook_attn_out(attended)
        resid = resid + nn.functional.gelu(_normed(resid) @ self.W_in.T) @ self.W_out
        return block.hook_resid_post(resid) @ self.W_E.T

    @torch.no_grad()
    def generate(
        self, prompt: str, max_tokens: int = 40, *, temperature: float = 0.8, seed: int = 0
    ) -> str:
        """The prompt and a sampled continuation. A temperature of 0 takes the likeliest tokens."""
        tokens, rng = self.vocabulary.encode(prompt).ids, generator(seed, "generate")
        if not tokens or not temperature >= 0 or not 0 <= max_tokens <= MAX_NEW_TOKENS:
            raise TaskvecError(
                "Give a prompt that is not empty, a temperature of 0 or more, and at most "
                f"{MAX_NEW_TOKENS} tokens."
            )
        for _ in range(max_tokens):
            logits = self(torch.tensor([tokens[-self.context :]]))[0, -1]
            gumbel = -torch.empty_like(logits).exponential_(generator=rng).log()
            tokens.append(int((logits + temperature * gumbel).argmax()))
        return self.vocabulary.decode(tokens)
