"""The independent reference: plain transformers with forward hooks, one prompt at a time."""

from contextlib import ExitStack, contextmanager
from functools import cache, partial

import torch
from transformers import AutoModelForCausalLM


def plain_model(name):
    return AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="eager"
    ).eval()


tiny_plain_model = cache(plain_model)


def blocks(model):
    size = model.config.num_hidden_layers
    return next(m for m in model.modules() if isinstance(m, torch.nn.ModuleList) and len(m) == size)


def _child(module, *names):
    return next(getattr(module, name) for name in names if hasattr(module, name))


def output_projection(block):
    attention = _child(block, "self_attn", "attn", "attention", "self_attention")
    return _child(attention, "o_proj", "c_proj", "out_proj", "dense")


def _mlp_output(block):
    if hasattr(block, "self_attention"):  # BLOOM's MLP adds the residual itself.
        return block.mlp.dense_4h_to_h
    return _child(block, "post_feedforward_layernorm", "mlp", "fc2")


def _changed(edit, prompt_length, x):
    first = edit.position % prompt_length
    edited = x.reshape(-1, *edit.value.shape).clone()
    span = slice(first, None if edit.onward else first + 1)
    old, value = edited[span].clone(), edit.value
    if edit.operation == "project_out":
        edited[span] = old - (old @ value / (value @ value))[:, None] * value
    else:
        keep, take = {"add": (1, 1), "replace": (0, 1)}.get(
            edit.operation, (1 - edit.weight, edit.weight)
        )
        edited[span] = keep * old + take * value
    return edited.reshape(x.shape)


@contextmanager
def edited(model, edits, prompt_length):
    def after(change, module, inputs, output):
        return (change(output[0]), *output[1:]) if isinstance(output, tuple) else change(output)

    def before(change, module, inputs):
        return (change(inputs[0]),)

    with ExitStack() as stack:
        for edit in edits:
            block, change = blocks(model)[edit.layer], partial(_changed, edit, prompt_length)
            if edit.site == "z":
                handle = output_projection(block).register_forward_pre_hook(partial(before, change))
            else:
                module = {"resid_post": lambda b: b, "mlp_out": _mlp_output}[edit.site](block)
                handle = module.register_forward_hook(partial(after, change))
            stack.enter_context(handle)
        yield


def log_probs(model, request):
    with edited(model, request.edits, len(request.inputs)):
        logits = model(torch.tensor([request.tokens]), use_cache=False).logits[0]
    return logits[len(request.inputs) - 1 + request.unscored :].log_softmax(-1)


@torch.no_grad()
def greedy(model, prompt, edits, steps):
    tokens = list(prompt)
    with edited(model, edits, len(prompt)):
        for _ in range(steps):
            tokens.append(
                int(model(torch.tensor([tokens]), use_cache=False).logits[0, -1].argmax())
            )
    return tuple(tokens[len(prompt) :])


@torch.no_grad()
def residuals(model, prompt):
    """Every block's output at the last position."""
    seen = []

    def keep(module, inputs, output):
        seen.append((output[0] if isinstance(output, tuple) else output)[0, -1])

    with ExitStack() as stack:
        for block in blocks(model):
            stack.enter_context(block.register_forward_hook(keep))
        model(torch.tensor([prompt]), use_cache=False)
    return torch.stack(seen)
