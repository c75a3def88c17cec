"""Add the mean few-shot state less the mean zero-shot state, both over the same queries."""

from taskvec.vectors.study import Extraction, Study


def difference(study: Study) -> Extraction:
    shifts = study.few_shot_state - study.zero_shot_state
    return study.sweep([study.vector("difference", shifts[i], [i]) for i in study.layers])
