import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from taskvec.report.figures import draw, size
from taskvec.results import Chart, Series
from tests.report.samples import charts

LINES, BARS, HEATMAP = charts("walk")


def drawn(chart):
    return draw(chart, Figure(figsize=size(chart), layout="constrained").add_subplot())


def chart_of(*series, **options):
    return Chart(title="t", x_label="x", y_label="y", series=series, **options)


def test_lines_show_their_data_with_gaps_intervals_and_grey_nulls():
    ax = drawn(LINES)
    data, gaps, null, level = ax.lines[:4]
    assert list(data.get_ydata()) == LINES.series[0].y
    assert np.isnan(gaps.get_ydata()[1])
    assert list(level.get_ydata()) == [0.7, 0.7]
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == max(LINES.series[0].high)
    assert len(set(to_rgb(null.get_color()))) == 1 < len(set(to_rgb(data.get_color())))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x walk", "y walk")


def test_the_legend_names_every_series_and_covers_no_data():
    ax = drawn(LINES)
    ax.figure.draw_without_rendering()
    legend = ax.get_legend()
    assert [text.get_text() for text in legend.texts] == [s.label for s in LINES.series]
    assert ax.bbox.x1 <= legend.get_window_extent().x0
    assert legend.get_window_extent().x1 <= ax.figure.bbox.x1


def test_layers_get_whole_ticks():
    ticks = drawn(chart_of(Series(label="a", x=[0, 1], y=[0, 1]))).get_xticks()
    assert np.array_equal(ticks, ticks.round())


def test_bars_stand_side_by_side_over_their_names():
    ax = drawn(BARS)
    state, zero_shot = ax.containers
    assert [bar.get_height() for bar in zero_shot] == [0.1, 0.05, 0.2]
    assert 0.5 < state[1].get_x() + state[1].get_width() <= zero_shot[1].get_x() < 1.5
    assert ax.get_xticklabels()[1].get_text() == "present-past"


def test_a_log_axis_keeps_step_zero():
    ax = drawn(chart_of(Series(label="loss", x=[0, 10, 1000], y=[3, 1, 0.1]), log_x=True))
    ax.figure.draw_without_rendering()
    assert ax.bbox.contains(*ax.transData.transform((0, 1)))


def test_a_signed_heatmap_is_centred_on_zero_and_masks_gaps():
    image = drawn(HEATMAP).images[0]
    assert image.get_clim() == (-0.5, 0.5)
    assert image.get_array().tolist() == [[0.5, -0.1], [None, 0.2]]


@pytest.mark.parametrize("chart", charts(r"$\notacommand{$"))
def test_dollar_signs_are_not_mathematics(chart):
    ax = drawn(chart)
    ax.figure.draw_without_rendering()  # Raises if any label is parsed.
    assert ax.get_title(loc="left") == chart.title


def test_a_new_figure_leaves_the_theme_alone():
    before = matplotlib.rcParams.copy()
    ax = draw(LINES)
    pyplot.close(ax.figure)
    assert len(ax.lines) == 5
    assert matplotlib.rcParams == before
