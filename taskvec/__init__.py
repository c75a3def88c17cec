"""Task vectors and concept geometry of language models, as a TransformerLens plugin."""
