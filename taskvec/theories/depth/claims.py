"""The depth theory's claims on a language model."""

from taskvec.theories.depth import looping, recall

CLAIMS = (
    recall.DEPTH_GROWS,
    looping.LOOPING_HELPS,
)
