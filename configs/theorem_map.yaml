# For analyses/theorem_map.py. Each variation changes `base`, and is trained on five replicas.
out: runs/theorem-map
base:
  toy: concepts
  distributions: [qa, icl]
  training: {measure_every: 25}
  growth: null
  emergence: null
variations:
  prefix 3, 3 shots: {training: {optimization: {steps: 1000}}}
  prefix 6, 5 shots: {data: {prefix: 6, shots: 5}, training: &longer {optimization: {steps: 500}}}
  prefix 12, 10 shots: {data: {prefix: 12, shots: 10}, training: *longer}
  prefix 18, 15 shots: {data: {prefix: 18, shots: 15}, training: *longer}
  128 samples: {training: {samples: 128}}
  32 samples: {training: {samples: 32}}
  fresh samples: {training: {samples: 256, fresh: true}}
  frozen attention: {training: {attention_rate: 0}}
  frozen, 32 samples: {training: {attention_rate: 0, samples: 32}}
  attention starts small: {training: {attention_scale: 0.001}}
  weight decay 0.01: {training: {optimization: {weight_decay: 0.01}}}
  noise 0.1: {data: {noise: 0.1}}
  polysemy 0.25: {data: {polysemy: 0.25}}
lengths: ["prefix 3, 3 shots", "prefix 6, 5 shots", "prefix 12, 10 shots", "prefix 18, 15 shots"]
steps: [5, 25, 50, 100, 150, 250, 350, 500]
step: 250
