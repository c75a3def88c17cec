# For analyses/toy_claims.py. Each seed draws its own class embeddings.
out: runs/categorical-claims
base: {toy: categorical}
seeds: [0, 1, 2]
charts:
  categorical-depth: Loss against depth, on quadrants
  categorical-digits: The digits 5 to 9
