"""Interleaved self- and cross-attention that is functional gradient descent, and a free layer."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from transformer_lens import HookedRootModule
from transformer_lens.hook_points import HookPoint

from taskvec.errors import TaskvecError, unknown
from taskvec.toys.attention import Attention, AttentionBlock, Head, Shape
from taskvec.toys.categorical.data import Episodes
from taskvec.toys.categorical.descent import KERNELS, DescentKernel, descend, kernel_matrix

# Up to here, float32 tells neighbouring positions on the circle apart with room to spare.
MAX_CONTEXT = 1000
_ERASING_SHARPNESS = 1e8


class InterleavedBlock(AttentionBlock):
    """Self-attention over the context, then cross-attention to the class embeddings."""

    def __init__(self) -> None:
        super().__init__()
        self.cross_attn = Attention()
        self.hook_cross_attn_out = HookPoint()

    def forward(  # type: ignore[override]
        self,
        resid: Float[Tensor, "batch pos d_model"],
        heads: Sequence[Head],
        cross_head: Head,
        classes: Float[Tensor, "1 class d_model"],
    ) -> Float[Tensor, "batch pos d_model"]:
        resid = self.attend(resid, heads, query_only=False)
        everything = torch.ones(1, classes.shape[1], dtype=torch.bool, device=resid.device)
        expected = self.cross_attn([cross_head], resid, classes, everything)
        return self.hook_resid_post(resid + self.hook_cross_attn_out(expected))


class DescentTransformer(HookedRootModule):
    """One block is one step of `descend`. Tokens have the slots (x, w_y, m, f, position).

    Head 0 adds the kernel-weighted α (w_y − m) to f. Head 1 has each token attend to itself and
    erase m. Cross-attention then writes the new expected embedding to m. The logits are W f.

    Head 1 finds its own token by a position on the unit circle. `erase_by="input"` uses x·x
    instead, which is right only when all inputs have the same norm. What is learned: the step
    sizes, the kernel's scale and, with `learn_embeddings`, W and a step size for each coordinate.
    """

    def __init__(
        self,
        d: int,
        W: Float[Tensor, "class e"],
        n_blocks: int,
        kernel: DescentKernel = "softmax",
        *,
        step: float = 0.5,
        scale: float = 1.0,
        learn_embeddings: bool = False,
        erase_by: Literal["position", "input"] = "position",
    ) -> None:
        super().__init__()
        if kernel not in KERNELS:
            raise unknown("kernel", kernel, KERNELS)
        e = W.shape[1]
        self.kernel, self.erase_by, self.slots = kernel, erase_by, [d, e, e, e, 2]
        self.cfg = Shape(n_layers=n_blocks, d_model=sum(self.slots), n_heads=2)
        self.W = nn.Parameter(W.clone(), requires_grad=learn_embeddings)
        shape = (n_blocks, e if learn_embeddings else 1)
        self.log_steps = nn.Parameter(W.new_full(shape, math.log(step)))
        self.log_scale = nn.Parameter(W.new_tensor(math.log(scale)))
        self.blocks = nn.ModuleList(InterleavedBlock() for _ in range(n_blocks))
        self.setup()

    def forward(
        self, tokens: Float[Tensor, "batch pos d+class"]
    ) -> Float[Tensor, "batch pos class"]:
        length = tokens.shape[1]
        if length > MAX_CONTEXT + 1:
            raise TaskvecError(f"The context has {length - 1} examples. Use at most {MAX_CONTEXT}.")
        x, w, m, f, position = torch.eye(self.cfg.d_model).to(self.W).split(self.slots, dim=1)
        inputs, one_hot = tokens.split([self.slots[0], len(self.W)], dim=-1)
        angle = torch.arange(length).to(tokens) * (2 * math.pi / length)
        resid = inputs @ x.T + one_hot @ self.W @ w.T + self.W.mean(0) @ m.T
        resid = resid + torch.stack([angle.cos(), angle.sin()], dim=1) @ position.T

        similar = x if self.kernel == "linear" else x * (self.log_scale / 2).exp()
        itself = position if self.erase_by == "position" else x
        erase = Head(_ERASING_SHARPNESS * itself, itself, m, -m.T)
        expect = Head(f, w, w, m.T)
        for block, step in zip(self.blocks, self.log_steps.exp(), strict=True):
            update = Head(similar, similar, (w - m) * step, f.T, self.kernel)
            resid = block(resid, [update, erase], expect, (self.W @ w.T)[None])
        return resid @ f @ self.W.T

    def logits(
        self, episodes: Episodes, *, cross_attention: bool = True
    ) -> Float[Tensor, "batch query class"]:
        """What `forward` gives at each query, computed by `descend`."""
        n, depth, scale = episodes.labels.shape[1], self.cfg.n_layers, self.log_scale.exp()
        context, queries = episodes.x[:, :n], episodes.x[:, n:]
        deep = cross_attention and depth > 1
        f = descend(
            [kernel_matrix(self.kernel, context, context, scale)] * depth if deep else [],
            [kernel_matrix(self.kernel, queries, context, scale)] * depth,
            torch.diag_embed(self.log_steps.exp().expand(depth, self.W.shape[1])).unbind(),
            episodes.labels,
            self.W,
            cross_attention=cross_attention,
        )
        return f @ self.W.T


class FreeAttention(HookedRootModule):
    """One softmax head on tokens (x, w_y − mean w, f), with full key-query and value matrices."""

    def __init__(self, d: int, W: Float[Tensor, "class e"], rng: np.random.Generator) -> None:
        super().__init__()
        e = W.shape[1]
        self.d, self.cfg = d, Shape(n_layers=1, d_model=d + 2 * e)
        self.W = nn.Parameter(W.clone(), requires_grad=False)
        self.QK = nn.Parameter(torch.from_numpy(rng.normal(0, 0.1, (d + 2 * e,) * 2)).to(W))
        self.V = nn.Parameter(torch.from_numpy(rng.normal(0, 0.1, (d + 2 * e, e))).to(W))
        self.blocks = nn.ModuleList([AttentionBlock()])
        self.setup()

    def forward(self, tokens: Float[Tensor, "batch pos d+class"]) -> Float[Tensor, "batch 1 class"]:
        e, eye = self.W.shape[1], torch.eye(self.cfg.d_model).to(self.W)
        embedding = torch.block_diag(eye[: self.d, : self.d], self.W - self.W.mean(0))
        resid = tokens @ nn.functional.pad(embedding, (0, e))
        resid = self.blocks[0](resid, [Head(self.QK, eye, self.V, eye[-e:])], query_only=True)
        return resid[..., -e:] @ self.W.T

    def logits(self, episodes: Episodes) -> Float[Tensor, "batch 1 class"]:
        return self(episodes.tokens())
