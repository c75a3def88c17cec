"""Depth and looping in in-context regression: claims on the toy and on real models."""
