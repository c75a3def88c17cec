"""One added vector, trained so that the zero-shot run imitates the model's own few-shot run.

The loss is KL(few-shot ‖ patched zero-shot), summed along the few-shot run's greedy answer, on
inputs whose labels are never looked at. The layer is chosen by the same loss on dev inputs. So it
measures how much of in-context learning one vector can carry.
"""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from taskvec.engine import Request, generate
from taskvec.vectors.descent import Edits, fit_added_vector
from taskvec.vectors.study import Demonstrations, Extraction, Study

_LONGEST_ANSWER = 16


class Imitation:
    """The divergence from the few-shot run's next-token distributions, along its own answer."""

    def __init__(self, study: Study, queries: Sequence[tuple[Demonstrations, str]]) -> None:
        engine, prompter = study.engine, study.prompter
        shown = [pair for pairs in study.extraction_sets for pair in pairs]
        longest = max(len(prompter.episode((), pair).answers[0].tokens) for pair in shown)
        teachers = [prompter.prompt(pairs, x) for pairs, x in queries]
        stop = prompter.template.separator.strip(" ")[:1] or "\n"
        # A model may spell even a one-token answer in two, as " bold" and "ly".
        most = min(max(longest, 2), _LONGEST_ANSWER)
        answers = generate(engine, prompter, teachers, max_tokens=most, stop=stop)
        self._engine = engine
        self._prompts = [prompter.prompt((), x) for _, x in queries]
        self._fed = [answer[:-1] for answer in answers]
        sizes = [len(fed) + 1 for fed in self._fed]
        with torch.inference_mode(False):
            targets = torch.empty(0)

        def keep(logits: Tensor, rows: Tensor) -> Tensor:
            # Filled in place: with long answers, this is the largest thing that a probe holds.
            targets.resize_(sum(sizes), logits.shape[-1])[rows] = logits.softmax(-1).to(targets)
            return rows

        asked = [Request(prompt, (), fed) for prompt, fed in zip(teachers, self._fed, strict=True)]
        engine.run(asked, logits=keep)
        self._targets = targets.split(sizes)

    def __len__(self) -> int:
        return len(self._prompts)

    def losses(
        self, items: Sequence[int], candidates: Sequence[Edits], grad: bool = False
    ) -> Float[Tensor, "candidate item"]:
        requests = [
            Request(self._prompts[item], edits, self._fed[item])
            for edits in candidates
            for item in items
        ]
        targets = torch.cat([self._targets[item] for item in items])

        def cross_entropy(logits: Tensor, rows: Tensor) -> Tensor:
            return -(targets[rows % len(targets)].to(logits) * logits.log_softmax(-1)).sum(-1)

        rows = self._engine.run(requests, logits=cross_entropy, grad=grad).logits
        divergences = rows.view(len(candidates), -1) - torch.special.entr(targets).sum(-1)
        by_item = divergences.split([len(self._targets[item]) for item in items], dim=1)
        return torch.stack([part.sum(1) for part in by_item], dim=1)


def distilled(study: Study) -> Extraction:
    train = Imitation(study, study.extraction_queries)
    dev = Imitation(study, study.after_demonstrations(pair.input for pair in study.dev))
    layer, vector, losses = fit_added_vector(study, train, dev)
    return Extraction(
        study.vector("distilled", vector, [layer]),
        study.demonstrated,
        choices={"dev_loss_by_layer": {str(i): loss for i, loss in losses.items()}},
    )
