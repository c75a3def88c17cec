# The defaults of `taskvec train categorical`, to copy and change.
toy: categorical
context: 50
embedding: 5
prompts: 2048
test_prompts: 4000
descent: {steps: 150, lr: 0.1}
embeddings: {steps: 400, lr: 0.1}
free: {steps: 1000, lr: 0.05}
free_prompts: [64, 512, 8192]
