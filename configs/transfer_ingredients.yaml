# For analyses/transfer_ingredients.py. Only the last recipe holds any word-label prompt.
out: runs/transfer-ingredients
seeds: [1, 2, 3]
base:
  toy: facts
  entities: 48
  shots: 3
  mix: {pairs: 0, questions: 64}
  optimization: {steps: 300}
  measure_every: 300
recipes:
  questions: {}
  questions, sentences: {mix: {sentences: 16}}
  questions, shared b: {geometry: concept}
  questions, shared a: {geometry: task}
  questions, a + b: {geometry: theory}
  dialogues: &dialogues {prefix: 4, mix: {questions: 0, dialogues: 16}}
  dialogues, shared b: {<<: *dialogues, geometry: concept}
  dialogues, shared a: {<<: *dialogues, geometry: task}
  dialogues, a + b: {<<: *dialogues, geometry: theory}
  dialogues, a + b frozen: {<<: *dialogues, geometry: theory, embedding_rate: 0}
  questions, 1 in 65 pairs: {mix: {pairs: 1}}
