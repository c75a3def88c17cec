# For analyses/toy_against_real.py. The audits are those of analyses/audit_models.py.
out: runs/toy-against-real
base: {seed: 0}
toys:
  concepts: runs/concepts
  facts: runs/facts
audits:
  - runs/audits/gpt2
  - runs/audits/pythia-410m
  - runs/audits/SmolLM2-360M
