# For analyses/real_embeddings.py. Each replica draws its own words, labels and fillers.
out: runs/real-embeddings
models: [openai-community/gpt2, HuggingFaceTB/SmolLM2-135M-Instruct]
tasks: [present-past, singular-plural, adjective-comparative, country-language]
pairs: 8
base:
  toy: concepts
  data: {fillers: 32}
  training: {samples: 512, measure_every: 250}
trainings:
  questions: {distributions: [qa]}
  word-label prompts: {distributions: [icl]}
  questions, logits × 20:
    distributions: [qa]
    training: &sharp {sharpness: 20, optimization: {lr: 0.5}}
  word-label prompts, logits × 20: {distributions: [icl], training: *sharp}
