# For analyses/chicken_and_egg.py.
out: runs/chicken-and-egg
base:
  toy: concepts
  distributions: []
  growth: null
  emergence:
    regimes:  # beside the built-in even, slow-embeddings and slow-values
      frozen-embeddings: {embedding_lr: 0}
      frozen-attention: {value_lr: 0, attention_lr: 0}
      theory-start: {start: theory}
      word-label: {distribution: icl}
facts:
  toy: facts
  entities: 48
  shots: 5
  optimization: {steps: 300}
  measure_every: 10
  snapshots: [0, 60, 90, 120, 150, 200, 300]
seeds: [1, 2, 3]
embedding_rates: [1, 10, 0]
claims:
  - tasks-orthogonal
  - labels-carry-task
  - word-label-share-concept
  - attention-brings-task
  - survives-shift
