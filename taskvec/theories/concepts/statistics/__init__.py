"""The concept theory's claims as functions of tensors, with no model in them.

Each is a `Claim` whose subject is a small bundle of measurements. `reading(claim, read)` puts it to
anything that `read` can measure, so a toy and a language model meet the same statistic and rule.
"""
