"""The training dynamics of one softmax attention layer: claims on the toy and on real models."""
