"""The mathematics of concept geometry, on any tensors: unembedding rows or a layer's states.

Functions take tensors or arrays of any precision and device, and answer in float64 on the CPU.
"""

from taskvec.geometry.additive import AdditiveSplit, additive_split, predict_from_others
from taskvec.geometry.categories import (
    Simplex,
    category_projection,
    category_vector,
    hierarchy_cosine,
    simplex,
)
from taskvec.geometry.directions import (
    concept_direction,
    cosine,
    cosines,
    leave_one_out,
    split_half_cosine,
    unit,
)
from taskvec.geometry.metric import CausalMetric
from taskvec.geometry.probes import ProbeScore, linear_probe
from taskvec.geometry.subspaces import share_in_span, subspace_overlap

__all__ = [
    "AdditiveSplit",
    "CausalMetric",
    "ProbeScore",
    "Simplex",
    "additive_split",
    "category_projection",
    "category_vector",
    "concept_direction",
    "cosine",
    "cosines",
    "hierarchy_cosine",
    "leave_one_out",
    "linear_probe",
    "predict_from_others",
    "share_in_span",
    "simplex",
    "split_half_cosine",
    "subspace_overlap",
    "unit",
]
