"""The concept theory's claims, each with the measurement that puts it to a language model."""

from collections.abc import Callable

from taskvec.theories.claim import Claim, Measured, reading
from taskvec.theories.concepts import extraction, transplants, word_geometry
from taskvec.theories.concepts.ambiguity import ambiguity
from taskvec.theories.concepts.shifts import shifts
from taskvec.theories.concepts.statistics import (
    behaviour,
    binary_concepts,
    categories,
    composition,
    task_vectors,
    words_and_labels,
)
from taskvec.theories.subject import AuditedModel


def _on(claim: Claim[Measured], read: Callable[[AuditedModel], Measured]) -> Claim[AuditedModel]:
    return reading(claim, lambda subject: subject.measure(read))


CLAIMS = (
    _on(task_vectors.TASKS_ORTHOGONAL, extraction.task_vectors),
    _on(words_and_labels.ORTHOGONAL_TO_CONCEPTS, extraction.dictionary),
    _on(words_and_labels.LABELS_CARRY_TASK, extraction.dictionary),
    _on(words_and_labels.SHARE_CONCEPT, extraction.dictionary),
    _on(composition.TASK_PLUS_QUERY, transplants.grid),
    _on(composition.ATTENTION_BRINGS_TASK, transplants.swaps),
    _on(task_vectors.VECTOR_FREE, extraction.origins),
    _on(behaviour.SURVIVES_SHIFT, shifts),
    _on(behaviour.AMBIGUITY_RAISES_COMPLEXITY, ambiguity),
    _on(binary_concepts.DIRECTIONS_EXIST, word_geometry.concept_pairs),
    _on(binary_concepts.SEPARABLE_ORTHOGONAL, word_geometry.concept_pairs),
    _on(categories.CATEGORIES_PROJECT, word_geometry.categories),
    _on(categories.HIERARCHY_ORTHOGONAL, word_geometry.categories),
)
