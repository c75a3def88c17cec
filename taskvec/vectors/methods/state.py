"""The task vector of Hendel et al. (2023): overwrite the zero-shot state with a few-shot one.

The state is the mean over many prompts and dummy queries, so one vector serves every test query.
The paper's default takes a new vector for each query, from two dummies.
"""

from taskvec.vectors.study import Extraction, Study


def state(study: Study) -> Extraction:
    states = study.few_shot_state
    return study.sweep(
        [study.vector("state", states[i], [i], operation="replace") for i in study.layers]
    )
