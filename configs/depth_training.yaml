# For analyses/depth_training.py.
out: runs/depth-training
base:
  toy: depth
  softmax: {steps: 600}
  softmax_batch: 64
  ladder_depths: [2, 4]
  ladder_conditions: [4, 64]
sharpness: [0.1, 1, 10]
on_atoms: {method: adam, steps: 10000, lr: 0.003}
seeds: [0, 1, 2, 3, 4]
