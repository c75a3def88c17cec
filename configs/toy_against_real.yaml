# For analyses/toy_against_real.py. The audits are those of analyses/audit_models.py.
out: runs/toy-against-real
base: {seed: 0}
toys:
  concepts: runs/concepts
  facts: runs/facts
  softmax: runs/softmax-claims/gradient-descent-0
  depth: runs/depth-claims/default-0
  categorical: runs/categorical-claims/default-0
audits:
  - runs/audits/gpt2
  - runs/audits/pythia-410m
  - runs/audits/SmolLM2-360M
