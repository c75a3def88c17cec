# For analyses/toy_claims.py.
out: runs/depth-claims
base: {toy: depth}
seeds: [0, 1, 2]
charts:
  depth-rates: Least depth for a relative error of 0.01
  depth-shift: Trained models under shift (two-scale)
  depth-softmax: "Trained softmax attention: loss against depth"
