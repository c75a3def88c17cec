"""Task vectors and concept geometry of language models, as a TransformerLens plugin."""

import lazy_loader

# The names are listed in __init__.pyi, and imported on first use: torch takes seconds to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
