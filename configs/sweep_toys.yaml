# taskvec sweep configs/sweep_toys.yaml
toys:
  - facts
  - {toy: facts, n_layers: 2}
  - {toy: facts, label: frozen embeddings, embedding_rate: 0}
seeds: [0, 1, 2]
