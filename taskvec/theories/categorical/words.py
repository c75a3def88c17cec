"""Ten categories of common words (model-written), as far as a model has them as single tokens."""

import numpy as np
from numpy import ndarray

from taskvec.theories.claim import NotApplicable
from taskvec.theories.line_prompts import line_prompts
from taskvec.theories.subject import AuditedModel

CATEGORIES = {
    "animals": "dog cat horse cow pig sheep lion tiger wolf fox rabbit deer monkey goat bear rat",
    "colours": "red blue green yellow purple pink brown black white gray violet orange",
    "countries": "France Germany Italy Spain China Japan India Brazil Canada Russia Mexico Egypt",
    "numbers": "two three four five six seven eight nine ten eleven twelve twenty thirty forty",
    "body": "arm leg hand foot eye ear nose mouth knee finger neck shoulder chest elbow",
    "foods": "bread cheese rice soup butter meat pasta pizza cake salad beef bacon pie honey",
    "jobs": "doctor teacher lawyer nurse farmer pilot engineer chef soldier judge writer artist",
    "vehicles": "car truck bus train boat ship plane bike taxi van tractor helicopter bicycle",
    "feelings": "anger joy fear sadness shame pride envy guilt grief hope disgust anxiety",
    "clothes": "shirt pants dress coat hat jacket skirt shoes socks gloves boots sweater jeans",
}
_FEWEST = 8


def category_tokens(subject: AuditedModel, count: int) -> list[ndarray]:
    """The tokens of each of the first `count` categories."""
    prompter, found = subject.measure(line_prompts).prompter, []
    for name, words in list(CATEGORIES.items())[:count]:
        tokens = [token for token in map(prompter.single_token, words.split()) if token is not None]
        if len(tokens) < _FEWEST:
            raise NotApplicable(
                f"The vocabulary has {len(tokens)} words for {name} as single tokens, and "
                f"{_FEWEST} are needed."
            )
        found.append(np.array(tokens))
    return found
