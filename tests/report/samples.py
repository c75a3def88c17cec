"""A result that uses every kind of block, with given words wherever a user's words can go."""

import numpy as np
import pandas as pd

from taskvec.results import Chart, Heatmap, ModelInfo, Result, Section, Series, Table, Text, Tokens


def charts(words):
    layers = list(range(12))
    curve = [0.05 + 0.6 * np.exp(-((layer - 8) ** 2) / 8) for layer in layers]
    band = {"low": [y - 0.04 for y in curve], "high": [y + 0.06 for y in curve]}
    labels = {"title": f"title {words}", "x_label": f"x {words}", "y_label": f"y {words}"}
    lines = [
        Series(label=f"_series {words}", x=layers, y=curve, **band),
        Series(label="gaps", x=layers, y=[0.3, None, *(y / 2 for y in curve[2:])]),
        Series(label="random vector", x=layers, y=[0.02] * 12, role="null"),
        Series(label="few-shot", y=[0.7], low=[0.62], high=[0.77], role="reference"),
    ]
    names = [f"bar {words}", "present-past", "antonym"]
    bars = [
        Series(
            label="state", x=names, y=[0.3, 0.5, None], low=[0.2, 0.4, None], high=[0.4, 0.6, None]
        ),
        Series(label="zero-shot", x=names, y=[0.1, 0.05, 0.2], role="null"),
    ]
    return [
        Chart(**labels, series=lines, y_range=(0, 1), marks={f"mark {words}": 4}),
        Chart(**labels, kind="bars", series=bars),
        Heatmap(
            **labels,
            value_label=f"value {words}",
            values=[[0.5, -0.1], [None, 0.2]],
            rows=[f"row {words}", "b"],
            columns=[f"column {words}", "d"],
            signed=True,
        ),
    ]


class Sample(Result):
    job: str = "sample"
    words: str
    settings: dict
    model: ModelInfo

    @property
    def title(self):
        return f"result {self.words}"

    @property
    def table(self):
        rows = [
            ("concepts", "tasks-orthogonal-to-concepts", "holds", 3e-15, (2.5e-15, 4e-15), 12),
            ("concepts", f"cell {self.words}", "not applicable", None, None, None),
            ("depth", "looping-matches-depth", "inconclusive", -1234.56, (-1300.1, -0.125), 150),
        ]
        columns = ["theory", f"heading {self.words}", "verdict", "statistic", "interval", "n"]
        return pd.DataFrame(rows, columns=columns)

    def sections(self):
        summary = [
            Text(f"warning {self.words}", warning=True),
            Table(self.table, f"caption {self.words}"),
            Text(f"paragraph {self.words}"),
        ]
        prompt = ["Q", ":", f"token {self.words}", "\n", "A", ":"]
        tokens = Tokens(f"prompt {self.words}", prompt, {2: f"label {self.words}", -1: "patched"})
        return [
            Section(f"section {self.words}", summary),
            Section("Details", [*charts(self.words), tokens]),
        ]


def sample(words="walk"):
    model = ModelInfo(name=f"model {words}", n_layers=12, d_model=768, fingerprint=(123456,))
    settings = {f"key {words}": f"setting {words}", "optimizer": {"rate": 0.00012345}}
    return Sample(words=words, settings=settings, model=model)
