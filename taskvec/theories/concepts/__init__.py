"""In-context learning as vector arithmetic (Bu et al., arXiv 2508.09820), and Park's geometry."""
