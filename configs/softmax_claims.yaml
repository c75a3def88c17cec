# For analyses/toy_claims.py: do the phases survive other seeds, and another optimiser?
out: runs/softmax-claims
base: {toy: softmax}
seeds: [0, 1, 2]
variations:
  gradient descent: {}
  Adam:
    balanced: &adam {method: adam, lr: 0.02}
    imbalanced: *adam
charts:
  softmax-phases: Weights of the rare queries
