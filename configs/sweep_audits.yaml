# taskvec sweep configs/sweep_audits.yaml
models: [openai-community/gpt2, EleutherAI/pythia-410m]
theories: [concepts, softmax, depth, categorical]
seeds: [0]
