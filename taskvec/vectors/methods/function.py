"""The function vector of Todd et al. (2024): the summed mean writes of the most causal heads.

v = Σ mean z[l, j] · W_O[l, j] over the top k heads, added to a block's output. No output bias is
counted, a norm after attention is passed through, and the layer and k are chosen on dev.
"""

from dataclasses import replace

from taskvec.engine import head_writes
from taskvec.errors import TaskvecError
from taskvec.vectors.head_effects import HeadRanking, rank_heads
from taskvec.vectors.study import Extraction, Study, inputs_of
from taskvec.vectors.vector import Vector

# The paper's k is about this share of all heads, and never below 10.
_SHARE_OF_HEADS = 0.02


def function(study: Study, ranking: HeadRanking | None = None) -> Extraction:
    seen = study.demonstrated | inputs_of(study.dev)
    if ranking is None:
        ranking = rank_heads([study])
    elif not ranking.is_of(study.model_info):
        raise TaskvecError(
            f"The head ranking is of {ranking.model.name}, which is not this model. "
            "Rank this model's heads, or leave the ranking out."
        )
    seen |= frozenset(ranking.seen_inputs.get(study.task, ()))
    writes, heads = head_writes(study.engine, study.few_shot), ranking.top(None)

    def summed(count: int, layer: int) -> Vector:
        layers, columns = zip(*heads[:count], strict=True)
        return study.vector("function", writes[list(layers), list(columns)].sum(0), [layer])

    usual = min(len(heads), max(10, round(_SHARE_OF_HEADS * len(heads))))
    extraction = study.sweep([summed(usual, layer) for layer in study.layers])
    counts = sorted({min(len(heads), max(1, round(usual * share))) for share in (0.5, 1, 2, 4)})
    candidates = [summed(count, extraction.vector.layers[0]) for count in counts]
    best, _ = study.best_on_dev(candidates)
    return replace(
        extraction,
        vector=candidates[best],
        seen=seen,
        choices={"heads": [f"{layer}.{head}" for layer, head in heads[: counts[best]]]},
        charts=[ranking.heatmap()],
    )
