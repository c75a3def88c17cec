"""The concept toy's own part of a report: the error through training, and example sequences."""

from taskvec.results import Block, Chart, Section, Text, Tokens
from taskvec.theories.concepts.toy.replicas import TRAINED_ON, Concepts, curve, replicas_of


def sections(trained: Concepts) -> list[Section]:
    names = trained.config.distributions
    if not names:
        return []
    chart = Chart(
        title="Error on word-label prompts, by what the model is trained on",
        x_label="step",
        y_label="error",
        series=[curve(TRAINED_ON[name], trained.history[name], "error") for name in names],
    )
    replica = replicas_of(trained, names[0])[0]
    examples: list[Block] = [Text("word2.1 is 0.1 a₂ + b₂, label2.2 is a₂ − b₂, and task2 is a₂.")]
    words = replica.vocabulary.names
    for name in names:
        prompt = replica.prompts(name, "example", count=1)
        tokens = [f"{words[i]} " for i in (*prompt.ids[0], prompt.targets[0])]
        examples.append(Tokens(f"{name}: {TRAINED_ON[name]}", tokens, {-2: "query", -1: "target"}))
    about = Text(
        "The settings are a reconstruction, and not the paper's. "
        "Bands run from the lowest replica to the highest."
    )
    return [Section("Training", [about, chart]), Section("Example sequences", examples)]
