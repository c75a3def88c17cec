"""From inner activations to what they mean further on: the logit lens, and each head's write."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from taskvec.engine.network import StopForward, hooked
from taskvec.engine.requests import Read, Request
from taskvec.engine.runner import Engine
from taskvec.errors import TaskvecError

_LENS_CHUNK = 256


def logit_lens(engine: Engine, states: Float[Tensor, "*batch d"]) -> Float[Tensor, "*batch vocab"]:
    """The logits if these residuals left the last block: the model's own norm, head and cap."""
    logits = [_from_last_block(engine, part) for part in _parts(states)]
    return torch.cat([part[:, 0].float().cpu() for part in logits if part is not None]).reshape(
        *states.shape[:-1], -1
    )


def final_states(engine: Engine, states: Float[Tensor, "*batch d"]) -> Float[Tensor, "*batch d"]:
    """What the unembedding would receive: the cheap half of the lens, for a few chosen tokens."""
    seen = []

    def keep(normalised: Tensor) -> None:
        seen.append(normalised[:, 0].float().cpu())
        raise StopForward

    with hooked(engine.network.points["unembed.hook_in"], keep):
        for part in _parts(states):
            _from_last_block(engine, part)
    return torch.cat(seen).reshape(*states.shape[:-1], -1)


def unembedding(engine: Engine) -> Float[Tensor, "vocab d"]:
    """The model's own rows, not a copy, less any that only pad the vocabulary."""
    return engine.model.W_U.detach().T[: len(engine.model.tokenizer)]


def _parts(states: Float[Tensor, "*batch d"]) -> tuple[Float[Tensor, "part d"], ...]:
    return states.reshape(-1, states.shape[-1]).split(_LENS_CHUNK)


def _from_last_block(engine: Engine, states: Float[Tensor, "batch d"]) -> Tensor | None:
    network = engine.network
    residual = states[:, None].to(network.device, network.dtype)
    with network.running(), network.joining(len(states), {network.n_layers: residual}):
        return network.forward(torch.zeros(len(states), 1, dtype=torch.long))


def head_writes(engine: Engine, requests: Sequence[Request]) -> Float[Tensor, "layer head d"]:
    """What each head adds to the residual at the last position, averaged over the requests.

    The output bias belongs to no head. Where a norm follows attention, each head goes through that
    norm's gain and the prompt's own scale, so the heads still sum to what attention adds.
    """
    z, added = engine.run(requests, [Read("z"), Read("attn_out")]).reads
    network = engine.network
    tolerance = max(1e-3, 8 * torch.finfo(network.dtype).eps)
    writes = []
    with network.running():
        for layer, block in enumerate(engine.model.blocks):
            heads = z[:, layer]
            gain = torch.ones(1, network.d_model)
            if "ln1_post" in block.submodules:
                gain = _through(block.ln1_post, gain)
            whole = gain * _through(block.attn.o, heads.flatten(1))
            scale = (whole * added[:, layer]).sum(-1) / whole.square().sum(-1).clamp(min=1e-30)
            error = (scale[:, None] * whole - added[:, layer]).norm()
            if error > tolerance * added[:, layer].norm():
                raise TaskvecError(
                    f"The heads of layer {layer} do not add up to what attention writes in this "
                    "architecture, so it has no function vector. Use another method."
                )
            mean = (scale[:, None, None] * heads).mean(0)
            alone = torch.block_diag(*mean[:, None])
            bias = _through(block.attn.o, torch.zeros_like(alone[:1]))
            writes.append(gain * (_through(block.attn.o, alone) - bias))
    return torch.stack(writes)


def _through(module: torch.nn.Module, x: Float[Tensor, "batch in"]) -> Float[Tensor, "batch out"]:
    weight = next(module.parameters())
    device = "cpu" if weight.is_meta else weight.device  # Offloaded weights come back on a call.
    return module(x[None].to(device, weight.dtype))[0].float().cpu()
