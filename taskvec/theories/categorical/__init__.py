"""Attention as functional gradient descent on labels: claims on the toy and on real models."""
