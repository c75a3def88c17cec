# One descent step as a language model, beside a one-layer transformer.
toy: categorical-text
text: corpus.txt  # your UTF-8 file, relative to where you run the command
vocabulary: 1024
width: 48
n_heads: 4
context: 32
batch: 16
optimization: {steps: 1000, lr: 0.01}
