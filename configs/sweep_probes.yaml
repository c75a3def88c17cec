# taskvec sweep configs/sweep_probes.yaml
models: [openai-community/gpt2, EleutherAI/pythia-410m]
tasks: [present-past, singular-plural, country-capital]  # or files, relative to this one
methods: [state, difference]
seeds: [0, 1, 2]
settings: {shots: 10, n_test: 100}
