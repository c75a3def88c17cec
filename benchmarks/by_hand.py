"""The same measurements as a researcher would write them, naively and carefully."""

import copy
from functools import partial

import torch

from tests.reference import blocks, output_projection


@torch.no_grad()
def state_and_difference_probe(model, study, test, few_shot_episodes):
    """A whole probe as one TransformerLens call for each prompt and layer. Returns accuracies."""
    names = [f"blocks.{layer}.hook_resid_post" for layer in range(model.cfg.n_layers)]

    def mean_state(requests):
        caches = (
            model.run_with_cache(torch.tensor([r.tokens]), names_filter=names)[1] for r in requests
        )
        return torch.stack([torch.stack([c[name][0, -1] for name in names]) for c in caches]).mean(
            0
        )

    def accuracy(episodes, layer=0, vector=0, keep=1):
        hits = 0
        for episode in episodes:
            at, answer = len(episode.prompt) - 1, episode.answers[0].tokens

            def edit(residual, hook, at=at):
                residual[:, at] = keep * residual[:, at] + vector

            tokens = torch.tensor([episode.prompt + answer])
            logits = model.run_with_hooks(tokens, fwd_hooks=[(names[layer], edit)])
            *said, after = logits[0, at:].argmax(-1).tolist()
            hits += tuple(said) == answer and not model.tokenizer.decode(after)[:1].isalnum()
        return hits / len(episodes)

    few, zero = mean_state(study.few_shot), mean_state(study.zero_shot)
    scores = {"few-shot": accuracy(few_shot_episodes), "zero-shot": accuracy(test)}
    for method, vectors, keep in (("state", few, 0), ("difference", few - zero, 1)):
        dev = [accuracy(study.dev_episodes, i, v, keep) for i, v in enumerate(vectors)]
        layer = dev.index(max(dev))
        noise = torch.nn.functional.normalize(torch.randn_like(few[0]), dim=0)
        scores[method] = accuracy(test, layer, vectors[layer], keep)
        scores[f"random {method}"] = accuracy(test, layer, noise * vectors[layer].norm(), keep)
    return scores


@torch.no_grad()
def cached_layer_sweep(plain, prompts, targets, vectors):
    """One left-padded batch, its prefix cached; then one pass of the last token for each layer."""
    longest = max(map(len, prompts))
    tokens = torch.tensor([(0,) * (longest - len(p)) + p for p in prompts])
    mask = torch.tensor([[0] * (longest - len(p)) + [1] * len(p) for p in prompts])
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    cache = plain.base_model(
        tokens[:, :-1], attention_mask=mask[:, :-1], position_ids=positions[:, :-1], use_cache=True
    ).past_key_values
    rows = []
    for block, vector in zip(blocks(plain), vectors, strict=True):
        with block.register_forward_hook(lambda _, __, output, vector=vector: output + vector):
            logits = plain(
                tokens[:, -1:],
                attention_mask=mask,
                position_ids=positions[:, -1:],
                past_key_values=cache,
            ).logits
        cache.crop(-1)
        rows.append(logits[:, -1].log_softmax(-1)[range(len(prompts)), targets])
    return torch.stack(rows)


def _replace_head(head, mean, z, hook):
    z[:, -1, head] = mean


@torch.no_grad()
def one_head_at_a_time(model, prompt, target, means, heads):
    """The target's probability with each of `heads` patched, by one full pass each."""
    probabilities = []
    for layer, head in heads:
        hook = (f"blocks.{layer}.attn.hook_z", partial(_replace_head, head, means[layer, head]))
        logits = model.run_with_hooks(torch.tensor([prompt]), fwd_hooks=[hook])
        probabilities.append(logits[0, -1].softmax(-1)[target])
    return torch.stack(probabilities)


@torch.no_grad()
def cached_head_loop(plain, prompt, target, means):
    """Every head's effect: the prefix cached, and one layer's heads as a batch."""
    count = means.shape[1]
    cache = plain.base_model(torch.tensor([prompt[:-1]]), use_cache=True).past_key_values
    last = torch.tensor([prompt[-1:]])
    clean = plain(last, past_key_values=copy.deepcopy(cache)).logits[0, -1].softmax(-1)[target]
    cache.batch_repeat_interleave(count)

    def patch(mean, module, inputs):
        z = inputs[0].clone().view(count, count, -1)
        z[range(count), range(count)] = mean
        return (z.view(count, 1, -1),)

    rows = []
    for block, mean in zip(blocks(plain), means, strict=True):
        with output_projection(block).register_forward_pre_hook(partial(patch, mean)):
            logits = plain(last.expand(count, 1), past_key_values=cache).logits
        cache.crop(-1)
        rows.append(logits[:, -1].softmax(-1)[:, target] - clean)
    return torch.stack(rows)
