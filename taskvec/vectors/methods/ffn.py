"""The update vector of Merullo et al. (2024): one MLP's output replaces it and all later ones.

Here the output is a mean over few-shot prompts, and only the last position is patched. The paper
takes one prompt and patches every position: `vector.changed(position=0, every_token=True)`.
"""

from dataclasses import replace

from taskvec.vectors.early_decoding import argument_and_answer
from taskvec.vectors.study import Extraction, Study

_DECODED_PROMPTS = 24


def ffn(study: Study) -> Extraction:
    outputs, depth = study.engine.mean(study.few_shot, "mlp_out"), study.engine.n_layers
    extraction = study.sweep(
        [
            study.vector("ffn", outputs[i], range(i, depth), site="mlp_out", operation="replace")
            for i in study.layers
        ]
    )
    pairs = {pair.input: pair for pair in study.dev[:_DECODED_PROMPTS]}
    prompts = [(shown, pairs[x]) for shown, x in study.after_demonstrations(pairs)]
    return replace(extraction, charts=[argument_and_answer(study.engine, study.prompter, prompts)])
