# taskvec train configs/facts_questions.yaml: a facts decoder that sees no word-label prompt.
toy: facts
entities: 48
shots: 3
prefix: 4
mix: {pairs: 0, questions: 0, dialogues: 16}
geometry: theory
embedding_rate: 0
optimization: {steps: 300}
