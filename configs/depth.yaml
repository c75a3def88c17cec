# The defaults of `taskvec train depth`, to copy and change.
toy: depth
d: 5
context: 20
depth: 8
condition: 10
repeats: 3  # random starts behind each error bar
linear: {steps: 1000, lr: 0.01}
linear_two_scale: {steps: 400, lr: 0.01}
softmax: {steps: 100, lr: 0.05}
ladder_depths: [1, 2, 4, 8]
ladder_conditions: [4, 16, 64]
