import numpy as np
import pandas as pd
import pytest

from taskvec.report.cells import cell, columns, number
from taskvec.stats import Estimate, stream


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (0.62349, "0.623"),
        (np.float32(0.5), "0.500"),
        (3e-15, "3.0e-15"),
        (-0.0, "0.000"),
        (0.99991, "0.99991"),
        (1234.56, "1235"),
        (2.5e9, "2.50e+09"),
        (float("inf"), "inf"),
        (np.int64(12), "12"),
        (np.True_, "yes"),
        (False, "no"),
        (None, "–"),
        (np.nan, "–"),
        (pd.NA, "–"),
        ((0.1, 0.25), "[0.100, 0.250]"),
        (Estimate(value=0.5, low=0.4, high=0.6, n=9), "0.500 [0.400, 0.600]"),
        (("dreamed", "dreamt"), "dreamed, dreamt"),
        ("007", "007"),
        ("nan", "nan"),
        ("\x1b[2J", "\\x1b[2J"),
    ],
)
def test_a_cell_reads_well(value, shown):
    assert cell(value) == shown


def test_a_number_of_any_size_keeps_two_digits():
    random = stream(0, "sizes")
    for value in random.choice([-1, 1], 2000) * 10 ** random.uniform(-20, 12, 2000):
        assert float(number(value)) == pytest.approx(value, rel=0.05, abs=0)


def test_a_gap_does_not_turn_layers_into_decimals():
    frame = pd.DataFrame({"layer": [None, 0], "accuracy": [None, 1.0], "name": ["a", None]})
    shown = [(column.cells, column.numeric) for column in columns(frame)]
    assert shown == [(["–", "0"], True), (["–", "1.000"], True), (["a", "–"], False)]
