models:
  - openai-community/gpt2
  - EleutherAI/pythia-410m
  - HuggingFaceTB/SmolLM2-360M
theories: [concepts, softmax, depth, categorical]
seed: 0
out: runs/audits
page: docs/findings.md
