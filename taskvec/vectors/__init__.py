"""Vectors, the protocol that they are found under, and one module for each method."""

from taskvec.vectors.vector import Vector

__all__ = ["Vector"]
