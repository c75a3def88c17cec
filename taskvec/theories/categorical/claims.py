"""The descent classifier, given a language model's own states, beside the model's own answers."""

import numpy as np
import torch
from jaxtyping import Float
from numpy import ndarray
from torch import Tensor

from taskvec import stats
from taskvec.engine import Request
from taskvec.stats import share
from taskvec.theories.categorical import probe_claims, relabelling
from taskvec.theories.categorical.words import CATEGORIES, category_tokens
from taskvec.theories.claim import Claim, Evidence, above, all_of, reading
from taskvec.theories.line_prompts import line_prompts
from taskvec.theories.subject import AuditedModel
from taskvec.toys.categorical import data
from taskvec.toys.categorical.classifier import fit_steps, standardised
from taskvec.toys.categorical.data import Episodes

_WAYS, _SHOTS = 4, 2
_FITTED, _TESTED = 32, 64


def word_states(subject: AuditedModel) -> tuple[ndarray, ndarray, Float[Tensor, "word d"]]:
    """Each word's token, its category, and the residual after half the layers when it is alone."""
    lines = subject.measure(line_prompts)
    groups = subject.measure(category_tokens, len(CATEGORIES))
    tokens, opening = np.concatenate(groups), lines.prompter.bos + lines.line_end
    requests = [Request((*opening, token)) for token in tokens.tolist()]
    states = subject.engine.read(requests, "resid_post", [(subject.engine.n_layers - 1) // 2])
    return tokens, np.repeat(np.arange(len(groups)), list(map(len, groups))), states[:, 0].float()


def _matches_probe(subject: AuditedModel) -> Evidence:
    _, categories, states = subject.measure(word_states)
    title = "Categories of words, from the model's states"
    return probe_claims.on_held_out_classes(
        states.numpy(), categories, subject.seed, title, shots=5
    )


MATCHES_PROBE = Claim(
    probe_claims.DIGITS.id,
    "categorical",
    sentence=probe_claims.DIGITS.sentence,
    measures="five-shot accuracy on five categories of words, from their middle-layer states, "
    "with steps learned on five others",
    control=probe_claims.DIGITS.control,
    rule=probe_claims.DIGITS.rule,
    check=_matches_probe,
)


def _answers(subject: AuditedModel) -> tuple[Episodes, Float[Tensor, "context query label"]]:
    """Episodes whose x is a word's row in `word_states`, and the model's label probabilities."""
    lines, (tokens, categories, _) = subject.measure(line_prompts), subject.measure(word_states)
    rng, rows, n = stats.stream(subject.seed, "answers"), np.arange(len(tokens)), _WAYS * _SHOTS
    episodes = data.from_features(
        rows[:, None], categories, _FITTED + _TESTED, rng, ways=_WAYS, shots=_SHOTS, queries=2
    )
    pool, requests, labels = np.setdiff1d(lines.words, tokens), [], []
    for words, classes in zip(tokens[episodes.x[..., 0].long()], episodes.labels, strict=True):
        names, order = rng.choice(pool, _WAYS, replace=False), rng.permutation(n)
        requests += [lines.request(words[order], names[classes[order]], q) for q in words[n:]]
        labels += [names] * len(words[n:])
    wanted = torch.from_numpy(np.array(labels))
    logits = subject.engine.run(requests, logits=lambda z, i: z.gather(1, wanted[i].to(z.device)))
    return episodes, logits.logits.unflatten(0, (len(episodes), -1)).float().softmax(-1)


def _predicts_answers(subject: AuditedModel) -> Evidence:
    (episodes, answers), states = _answers(subject), subject.measure(word_states)[2]

    def toy_choices(features: Tensor) -> Tensor:
        inputs = standardised(
            Episodes(features[episodes.x[..., 0].long()], episodes.labels, answers)
        )
        toy = fit_steps(inputs[:_FITTED], 2, "softmax", subject.seed)
        return toy.logits(inputs[_FITTED:]).argmax(-1)

    shuffled = states[stats.stream(subject.seed, "shuffled states").permutation(len(states))]
    said, right = answers[_FITTED:].argmax(-1), episodes.truth[_FITTED:].argmax(-1)
    toy = toy_choices(states)
    agreement, null = ((c == said).double().mean(1).numpy() for c in (toy, toy_choices(shuffled)))
    note = (
        f"The model is right on {(said == right).double().mean():.0%} of the queries, and the toy "
        f"on {(toy == right).double().mean():.0%}. The toy gives the same answer for "
        f"{((toy == said) & (said != right)).sum()} of the model's {(said != right).sum()} errors."
    )
    verdict = all_of(above(stats.mean(agreement), 0.5), above(stats.mean(agreement - null), 0.1))
    return Evidence(verdict, share(agreement), share(null), note=note)


PREDICTS_ANSWERS = Claim(
    "the-toy-predicts-the-answers",
    "categorical",
    sentence="Descent on the model's own word states gives the answers that the model gives.",
    measures="how often two softmax blocks, fitted on other contexts, pick the model's label of 4",
    control="the same with the states shuffled among the words",
    rule="above 0.5, and more than 0.1 above the null",
    check=_predicts_answers,
)


def _relabelled(subject: AuditedModel) -> relabelling.Relabelled:
    return subject.measure(relabelling.in_language_model)


CLAIMS = (
    reading(relabelling.BY_SIMILARITY, _relabelled),
    reading(relabelling.SPILLS_OVER, _relabelled),
    PREDICTS_ANSWERS,
    MATCHES_PROBE,
)
