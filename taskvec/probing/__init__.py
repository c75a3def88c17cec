"""Scoring vectors on held-out pairs: the probe, and evaluations of a vector that you have."""
