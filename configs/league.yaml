# Every method on twelve tasks. The methods' constants were set on dev pairs of the first six, on GPT-2.
models: [openai-community/gpt2, EleutherAI/pythia-410m, HuggingFaceTB/SmolLM2-360M]
development: [present-past, singular-plural, capitalize, country-capital, antonym, first-word]
held_out: [present-gerund, adjective-superlative, city-country, lowercase, next-number, last-word]
methods: [state, difference, function, ffn, distilled, learned, gated]
seed: 0
out: runs/league
page: docs/league.md
