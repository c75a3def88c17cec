# The defaults of `taskvec train softmax`, to copy and change.
toy: softmax
n_features: 16
context: 256  # at least 8 / the least frequency, or the loss has a floor
dominant: 0.5
batch: 128
balanced: {method: sgd, steps: 800, lr: 4}
imbalanced: {method: sgd, steps: 1200, lr: 4}
