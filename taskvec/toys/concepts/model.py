"""The concept model with TransformerLens hook points.

π = softmax over the context of (W_K T_l)·(W_Q T_L);  n = unit(Σ π_l W_V T_l);  logits = U (n + T_L)
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformer_lens import HookedRootModule
from transformer_lens.hook_points import HookPoint

from taskvec.toys.attention import Attention, Head, Shape, context_only


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hook_resid_pre = HookPoint()
        self.attn = Attention()
        self.hook_attn_out = HookPoint()
        self.hook_resid_post = HookPoint()

    def forward(
        self, tokens: Float[Tensor, "batch pos d"], head: Head
    ) -> Float[Tensor, "batch 1 d"]:
        tokens = self.hook_resid_pre(tokens)
        query = tokens[:, -1:]
        if tokens.shape[1] == 1:  # no context, so nothing to retrieve
            mixed = torch.zeros_like(query)
        else:
            mixed = self.attn([head], query, tokens, context_only(tokens))
        return self.hook_resid_post(query + self.hook_attn_out(normalize(mixed, dim=-1)))


class ConceptModel(HookedRootModule):
    """`hook_z` is the attention output before it is scaled to unit length, and `hook_attn_out`
    is n. Hooks after `hook_resid_pre`, and the logits, hold the query's position alone."""

    def __init__(
        self,
        W_Q: Float[Tensor, "d d"],
        W_K: Float[Tensor, "d d"],
        W_V: Float[Tensor, "d d"],
        dictionary: Float[Tensor, "row d"],
    ) -> None:
        super().__init__()
        self.cfg = Shape(n_layers=1, d_model=len(W_V))
        self.W_Q, self.W_K, self.W_V = (nn.Parameter(W.detach().clone()) for W in (W_Q, W_K, W_V))
        self.W_U = nn.Buffer(dictionary.T.clone())
        self.W_O = nn.Buffer(torch.eye(len(W_V), dtype=W_V.dtype))
        self.blocks = nn.ModuleList([_Block()])
        self.setup()

    def forward(self, tokens: Float[Tensor, "batch pos d"]) -> Float[Tensor, "batch 1 row"]:
        head = Head(self.W_Q.T, self.W_K.T, self.W_V.T, self.W_O)
        return self.blocks[0](tokens, head) @ self.W_U
