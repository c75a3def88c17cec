"""Attention as functional gradient descent on class labels (Wang et al., arXiv 2405.17248)."""
