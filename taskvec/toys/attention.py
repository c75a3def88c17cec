"""The attention layer of the toys, with TransformerLens's hook names and axes.

The layer owns hook points and no weights. A toy hands it `Head`s, which it may build from a few
trained numbers (a step size, a preconditioner), so that a construction and a freely trained
model run through the same code. Nothing is scaled by 1/√d, and there are no biases.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn
from transformer_lens.hook_points import HookPoint

Kernel = Literal["softmax", "linear", "relu", "rbf"]


@dataclass(frozen=True)
class Shape:
    """A toy's `cfg`: what the engine needs to know about it."""

    n_layers: int
    d_model: int
    n_heads: int = 1


@dataclass(frozen=True, eq=False)
class Head:
    """One head, acting on row vectors: q = x W_Q, k = x W_K, and it writes z W_O.

    The pattern is softmax(q·k), or one of q·k, relu(q·k) and exp(−‖q − k‖²) divided by the
    number of visible keys. The heads of one layer have the same `d_value`.
    """

    W_Q: Float[Tensor, "d_model d_key"]
    W_K: Float[Tensor, "d_model d_key"]
    W_V: Float[Tensor, "d_model d_value"]
    W_O: Float[Tensor, "d_value d_model"]
    kernel: Kernel = "softmax"

    def pattern(
        self,
        queries: Float[Tensor, "batch query d_model"],
        keys: Float[Tensor, "batch key d_model"],
        visible: Bool[Tensor, "#query key"],
    ) -> Float[Tensor, "batch query key"]:
        q = queries @ self.W_Q
        # With one query, projecting it back costs less than projecting every key.
        scores = (q @ self.W_K.T) @ keys.mT if q.shape[1] == 1 else q @ (keys @ self.W_K).mT
        if self.kernel == "softmax":
            return (scores + visible.to(scores.dtype).log()).softmax(-1)
        if self.kernel == "relu":
            scores = scores.relu()
        elif self.kernel == "rbf":
            key_norms = (keys @ self.W_K).square().sum(-1)[:, None]
            scores = (2 * scores - q.square().sum(-1, keepdim=True) - key_norms).exp()
        return scores * (visible.to(scores.dtype) / visible.sum(-1, keepdim=True))

    def mix(
        self, pattern: Float[Tensor, "batch query key"], keys: Float[Tensor, "batch key d_model"]
    ) -> Float[Tensor, "batch query d_value"]:
        return (pattern @ keys) @ self.W_V if pattern.shape[1] == 1 else pattern @ (keys @ self.W_V)


def context_only(tokens: Float[Tensor, "batch pos d_model"]) -> Bool[Tensor, "1 pos"]:
    """The mask under which every token sees every token but the last, which is the query."""
    length = tokens.shape[1]
    return torch.arange(length, device=tokens.device)[None] < length - 1


class Attention(nn.Module):
    """Self- or cross-attention. `hook_pattern` is (batch, head, query, key) and `hook_z` is
    (batch, query, head, d_value)."""

    def __init__(self) -> None:
        super().__init__()
        self.hook_pattern = HookPoint()
        self.hook_z = HookPoint()

    def forward(
        self,
        heads: Sequence[Head],
        queries: Float[Tensor, "batch query d_model"],
        keys: Float[Tensor, "batch key d_model"],
        visible: Bool[Tensor, "#query key"],
        values: Float[Tensor, "batch key d_model"] | None = None,
    ) -> Float[Tensor, "batch query d_model"]:
        """Given separate `values`, the queries and keys may be one row for the whole batch."""
        values = keys if values is None else values
        patterns = torch.stack([head.pattern(queries, keys, visible) for head in heads], dim=1)
        patterns = self.hook_pattern(patterns.expand(max(len(patterns), len(values)), -1, -1, -1))
        mixed = [head.mix(p, values) for head, p in zip(heads, patterns.unbind(1), strict=True)]
        z = self.hook_z(torch.stack(mixed, dim=2))
        return z.flatten(2) @ torch.cat([head.W_O for head in heads])


class AttentionBlock(nn.Module):
    """Self-attention over the context, added to the residual stream.

    With `query_only`, the output and every hook after `hook_resid_pre` hold the last position
    alone, which is all that a final layer needs.
    """

    def __init__(self) -> None:
        super().__init__()
        self.hook_resid_pre = HookPoint()
        self.attn = Attention()
        self.hook_attn_out = HookPoint()
        self.hook_resid_post = HookPoint()

    def attend(
        self, resid: Float[Tensor, "batch pos d_model"], heads: Sequence[Head], query_only: bool
    ) -> Float[Tensor, "batch query d_model"]:
        """The block up to, but not including, `hook_resid_post`."""
        resid = self.hook_resid_pre(resid)
        queries = resid[:, -1:] if query_only else resid
        return queries + self.hook_attn_out(self.attn(heads, queries, resid, context_only(resid)))

    def forward(
        self,
        resid: Float[Tensor, "batch pos d_model"],
        heads: Sequence[Head],
        *,
        query_only: bool = False,
    ) -> Float[Tensor, "batch query d_model"]:
        return self.hook_resid_post(self.attend(resid, heads, query_only))
