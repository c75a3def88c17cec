"""Stacks of attention layers, with no MLP and no norm, that regress in context.

A layer is z_j ← z_j − Σ_heads P Σ_i σ(z_iᵀ Q z_j) z_i, with σ averaged over the context tokens i.
The prediction is minus the query's last coordinate. Weights given for one layer are looped.
"""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn
from transformer_lens import HookedRootModule

from taskvec.errors import TaskvecError
from taskvec.toys.attention import AttentionBlock, Head, Kernel, Shape


class Regressor(HookedRootModule):
    """The stack. A subclass says what each layer's heads are."""

    def __init__(self, n_weights: int, depth: int | None, width: int, n_heads: int) -> None:
        super().__init__()
        depth = n_weights if depth is None else depth
        if depth < 1 or n_weights not in (1, depth):
            raise TaskvecError(
                f"Weights for {n_weights} layers cannot make a depth of {depth}. "
                "Give weights for one layer, to loop it, or for every layer."
            )
        self.n_weights = n_weights
        self.cfg = Shape(n_layers=depth, d_model=width, n_heads=n_heads)
        self.blocks = nn.ModuleList(AttentionBlock() for _ in range(depth))
        self.setup()

    def heads(self, index: int) -> Sequence[Head]:
        raise NotImplementedError

    def embed(self, tokens: Float[Tensor, "batch pos d+1"]) -> Float[Tensor, "batch slot width"]:
        return tokens

    def forward(self, tokens: Float[Tensor, "batch pos d+1"]) -> Float[Tensor, "batch pos 1"]:
        resid = self.embed(tokens)
        heads = [self.heads(index) for index in range(self.n_weights)]
        for layer, block in enumerate(self.blocks):
            resid = block(resid, heads[layer % self.n_weights])
        return -resid[:, -tokens.shape[1] :, -1:]

    def predict(self, tokens: Float[Tensor, "batch pos d+1"]) -> Float[Tensor, " batch"]:
        return self(tokens)[:, -1, 0]


class Unrestricted(Regressor):
    """Any P and Q, so a layer may also change the inputs x."""

    def __init__(
        self,
        P: Float[Tensor, "layer head width width"],
        Q: Float[Tensor, "layer head width width"],
        *,
        depth: int | None = None,
        kernel: Kernel = "linear",
    ) -> None:
        super().__init__(len(P), depth, P.shape[-1], P.shape[1])
        self.P, self.Q, self.kernel = nn.Parameter(P.clone()), nn.Parameter(Q.clone()), kernel

    def heads(self, index: int) -> Sequence[Head]:
        eye = torch.eye(self.cfg.d_model).to(self.P)
        pairs = zip(self.P[index], self.Q[index], strict=True)
        return [Head(Q.T, eye, eye, -P.T, self.kernel) for P, Q in pairs]

    def as_relu(self) -> "Unrestricted":
        """The same linear model made of ReLU heads, since relu(s) − relu(−s) = s."""
        P, Q = (torch.cat([W.detach(), -W.detach()], dim=1) for W in (self.P, self.Q))
        return type(self)(P, Q, depth=self.cfg.n_layers, kernel="relu")


class Restricted(Regressor):
    """Scores x_iᵀ A x_j, and only the labels change. With the linear kernel, a layer is one step
    of preconditioned gradient descent, ŵ ← ŵ − Aᵀ S (ŵ − w)."""

    def __init__(
        self, A: Float[Tensor, "layer d d"], *, depth: int | None = None, kernel: Kernel = "linear"
    ) -> None:
        super().__init__(len(A), depth, A.shape[-1] + 1, 1)
        self.A, self.kernel = nn.Parameter(A.clone()), kernel

    def heads(self, index: int) -> Sequence[Head]:
        x, y = torch.eye(self.cfg.d_model).to(self.A).split([self.A.shape[-1], 1], dim=1)
        return [Head(x @ self.A[index].T, x, y, -y.T, self.kernel)]

    def expected_loss(self, S: Float[Tensor, "batch d d"]) -> Float[Tensor, " batch"]:
        """‖Π(I − AᵀS)‖² / d: the linear kernel's squared error over d, averaged over w and the
        query. It is 1 at depth 0."""
        eye = torch.eye(S.shape[-1]).to(S)
        factors = (eye - self.A.mT[:, None] @ S).unbind()
        error = factors[0]
        for layer in range(1, self.cfg.n_layers):
            error = factors[layer % self.n_weights] @ error
        return error.square().sum((1, 2)) / len(eye)


class SoftmaxPair(Regressor):
    """Restricted softmax attention: two heads with scores ±ε x_i·x_j and gains b ± c / 2ε.

    As the sharpness ε goes to 0 with b = 0, the pair is a linear layer with A = cI on centred
    inputs. With b = c / 2ε it is one ordinary softmax head. Training chooses between them.
    """

    def __init__(
        self,
        d: int,
        steps: Float[Tensor, " layer"],
        sharpness: float,
        *,
        depth: int | None = None,
    ) -> None:
        super().__init__(len(steps), depth, d + 1, 2)
        self.log_steps = nn.Parameter(steps.log())
        self.log_sharpness = nn.Parameter(torch.full_like(steps, sharpness).log())
        self.smoothing = nn.Parameter(torch.zeros_like(steps))

    def heads(self, index: int) -> Sequence[Head]:
        x, y = torch.eye(self.cfg.d_model).to(self.log_steps).split([self.cfg.d_model - 1, 1], 1)
        sharpness, smoothing = self.log_sharpness[index].exp(), self.smoothing[index]
        gain = self.log_steps[index].exp() / (2 * sharpness)
        return [
            Head(x * sharpness, x, y, -(smoothing + gain) * y.T),
            Head(x * -sharpness, x, y, -(smoothing - gain) * y.T),
        ]
