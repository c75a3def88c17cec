"""The concept model of Bu et al. (ICML 2025, arXiv 2508.09820): one softmax layer that retrieves
a task vector and adds it to the query. The hyperparameters are a reconstruction, not the paper's.
"""
