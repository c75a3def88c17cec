"""A five-seed study of the concept model, against five plain autograd runs one after another.

    python benchmarks/concept_toy.py [STEPS]

Both sides get the same prompts and starting weights. Times are CPU seconds on one thread. The last
columns are the largest differences in a weight and in the error: from the plain runs, and, to show
what rounding alone does, from a run whose starting W_V is changed in its last bit.
"""

import sys
import time

import torch
from torch import Tensor

from taskvec.toys.concepts.config import ConceptsConfig, Distribution
from taskvec.toys.concepts.fits import fits
from taskvec.toys.concepts.prompts import draw_prompts
from taskvec.toys.concepts.replicas import Replicas
from taskvec.toys.trainer import run


def plain_logits(W_Q: Tensor, W_K: Tensor, W_V: Tensor, U: Tensor, tokens: Tensor) -> Tensor:
    """The model as its equations are written."""
    context, query = tokens[:, :-1].contiguous(), tokens[:, -1]
    pattern = torch.einsum("nld,nd->nl", context @ W_K.T, query @ W_Q.T).softmax(-1)
    output = torch.einsum("nl,nld->nd", pattern, context @ W_V.T)
    return (output / output.norm(dim=-1, keepdim=True) + query) @ U.T


def plain_run(
    config: ConceptsConfig, distribution: Distribution, start: Replicas, replica: int
) -> tuple[list[Tensor], float]:
    """One replica's weights after plain gradient descent, and its error on word-label prompts."""
    schedule, vocabulary = config.training, start.vocabularies[replica]
    plan, key, U = schedule.optimization, (config.seed, replica), vocabulary.dictionary
    train = draw_prompts(vocabulary, config.data, distribution, schedule.samples, *key, "train")
    weights = [W[replica].detach().clone().requires_grad_() for W in start.parameters()]
    rates = schedule.attention_rate, schedule.attention_rate, schedule.value_rate
    for _ in range(plan.steps):
        logits = plain_logits(*weights, U, train.tokens)
        loss = torch.nn.functional.cross_entropy(logits, train.targets)
        gradients = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            for W, gradient, rate in zip(weights, gradients, rates, strict=True):
                W -= rate * plan.lr * (gradient + plan.weight_decay * W)
    test = draw_prompts(vocabulary, config.data, "icl", config.test_prompts, *key, "test")
    wrong = plain_logits(*weights, U, test.tokens).argmax(-1) != test.targets
    return weights, float(wrong.double().mean())


def main(steps: int = 250) -> None:
    torch.set_num_threads(1)
    torch.optim.SGD([torch.zeros(1)])  # the first optimiser imports torch's compiler
    schedule = {"optimization": {"steps": steps}, "measure_every": steps}
    config = ConceptsConfig(training=schedule, growth=None, emergence=None)
    totals, nudged = torch.zeros(2), fits(config)
    print("trained on   plain s  taskvec s  speed-up  from plain       from itself, nudged")
    for name, fit in fits(config).items():
        began = time.process_time()
        plain = [plain_run(config, name, fit.model, replica) for replica in range(config.replicas)]
        between = time.process_time()
        errors = run(fit, config, name)["error"][-1]
        slow, fast = between - began, time.process_time() - between
        twin = nudged[name]
        twin.model.W_V.data.mul_(1 + torch.finfo().eps)
        twin_errors = run(twin, config, name)["error"][-1]
        ours = torch.stack(list(fit.model.parameters()))
        others = [
            (torch.stack([torch.stack(x) for x, _ in plain], dim=1), [error for _, error in plain]),
            (torch.stack(list(twin.model.parameters())), twin_errors),
        ]
        gaps = [f"{(ours - W).abs().max():.1e}, {abs(errors - x).max():.3f}" for W, x in others]
        print(f"{name:11} {slow:8.1f} {fast:10.1f} {slow / fast:9.1f}  {'   '.join(gaps)}")
        totals += torch.tensor([slow, fast])
    print(f"{'all':11} {totals[0]:8.1f} {totals[1]:10.1f} {totals[0] / totals[1]:9.1f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
