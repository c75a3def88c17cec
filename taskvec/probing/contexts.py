"""The settings in which a query can be put: after demonstrations, or inside a sentence."""

import re
from collections.abc import Sequence

from taskvec.engine import Engine, Episode, Prompter, generate
from taskvec.errors import TaskvecError
from taskvec.tasks import Pair
from taskvec.vectors import Vector
from taskvec.vectors.protocol import Score
from taskvec.vectors.study import Demonstrations

# Model-written, and hinting at no task.
SENTENCES = (
    'When he heard "{input}", the first thing that came to mind was',
    'She wrote "{input}" on the board, and beside it she wrote',
    'One side of the card says "{input}", and the other side says',
)
_TOKENS_TO_ANSWER = 5


def among(
    prompter: Prompter, sets: Sequence[Demonstrations], queries: Sequence[Pair]
) -> list[Episode]:
    """Each query after a set of demonstrations; the sets take turns."""
    return [prompter.episode(sets[i % len(sets)], query) for i, query in enumerate(queries)]


def score_in_sentences(
    engine: Engine,
    prompter: Prompter,
    sentences: Sequence[str],
    queries: Sequence[Pair],
    vector: Vector | None,
) -> Score:
    """With the vector at every generated token, does a right answer come up as a word of its own?

    It has five tokens to start in, and `first_token` asks that it be the very first word.
    """
    if not sentences or not all("{input}" in sentence for sentence in sentences):
        raise TaskvecError("Give at least one sentence, each with {input} where the query goes.")
    prompts = [
        prompter.tokens(sentences[i % len(sentences)].replace("{input}", query.input))
        for i, query in enumerate(queries)
    ]
    edits = vector.changed(every_token=True).edits() if vector else []
    longest = max(len(prompter.encode(f" {y}")) for query in queries for y in query.outputs)
    generated = generate(
        engine,
        prompter,
        prompts,
        [edits] * len(prompts),
        max_tokens=_TOKENS_TO_ANSWER + longest,
        stop=None,
    )
    anywhere, at_once = [], []
    for query, prompt, tokens in zip(queries, prompts, generated, strict=True):
        text = prompter.continued(prompt, tokens)
        found = re.search(rf"(?<!\w)({'|'.join(map(re.escape, query.outputs))})(?!\w)", text)
        start = found.start() if found else len(text)
        anywhere.append(start < len(prompter.continued(prompt, tokens[:_TOKENS_TO_ANSWER])))
        at_once.append(anywhere[-1] and not re.search(r"\w", text[:start]))
    return Score.of(anywhere, at_once)
