"""One softmax attention layer that learns to look up labels (Huang et al., arXiv 2310.05249)."""
