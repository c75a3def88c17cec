"""Depth and looping in attention that does linear regression (Gatmiry et al., arXiv 2410.21698)."""
