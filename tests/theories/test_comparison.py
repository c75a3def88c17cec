import pytest

from taskvec.errors import TaskvecError
from taskvec.results import Chart, Heatmap, ModelInfo
from taskvec.theories.claim import Finding
from taskvec.theories.comparison import Comparison, compare
from taskvec.theories.findings import Findings


def findings(subject, theory="concepts", measures="m", **verdicts):
    words = {"theory": theory, "measures": measures, "control": "c", "rule": "r"}
    numbers = {"statistic": 0.25, "interval": (0.2, 0.3), "n": 5}
    claims = [
        Finding(id=id, sentence=f"{id} is so.", verdict=verdict, **words)
        if verdict == "not applicable"
        else Finding(id=id, sentence=f"{id} is so.", verdict=verdict, **words, **numbers)
        for id, verdict in verdicts.items()
    ]
    return Findings(subject=subject, settings={}, claims=claims)


@pytest.mark.parametrize(
    ("verdicts", "agreement"),
    [
        (["holds", "holds", "not applicable"], "all hold"),
        (["fails", "fails"], "all fail"),
        (["holds", "inconclusive", "fails"], "part"),
        (["holds", "holds", "inconclusive"], "undecided"),
        (["holds", "not applicable"], "undecided"),
    ],
)
def test_agreement_follows_from_the_verdicts(verdicts, agreement):
    result = compare(*(findings(f"model {i}", a=verdict) for i, verdict in enumerate(verdicts)))
    assert result.claims[0].agreement == agreement
    assert list(result.table.verdict) == verdicts


def test_claims_match_by_theory_and_id_whatever_their_order():
    toy, real = (
        findings("toy", a="holds", b="holds", c="holds"),
        findings("lm", b="fails", a="holds"),
    )
    result = compare(toy, real, findings("other", "depth", a="fails"))
    assert result.verdicts().to_numpy().tolist() == [
        ["a", "a is so.", "holds 0.25", "holds 0.25", "all hold"],
        ["b", "b is so.", "holds 0.25", "fails 0.25", "part"],
    ]
    assert isinstance(grid := result.charts[0], Heatmap)
    assert grid.values == [[1, 1, 1], [1, 1, 0]]
    assert len(result.table) == 6


def test_one_models_audits_join_but_a_second_run_of_a_claim_stays_apart(tmp_path):
    findings("lm", a="fails").save(tmp_path / "lm/concepts")
    findings("lm", "depth", d="holds").save(tmp_path / "lm/depth")
    findings("lm", a="holds").save(tmp_path / "seed-1")
    result = compare(tmp_path / "lm", tmp_path / "seed-1")
    assert result.subjects == ["lm", "lm (seed-1)"]
    assert "it holds on lm (seed-1), and fails on lm" in " ".join(str(result).split())
    assert Comparison.load(result.save(tmp_path / "out")).table.equals(result.table)
    assert compare(tmp_path / "lm", tmp_path / "seed-1", names=["x", "y"]).subjects == ["x", "y"]


@pytest.mark.parametrize(("measures", "charts"), [("m", 1), ("something else", 0)])
def test_numbers_share_a_chart_only_if_they_measure_the_same_thing(measures, charts):
    result = compare(findings("toy", a="holds"), findings("lm", measures=measures, a="holds"))
    assert sum(isinstance(chart, Chart) for chart in result.charts) == charts


def test_subjects_with_no_claim_in_common_get_a_warning():
    result = compare(findings("toy", a="holds"), findings("lm", b="holds"))
    assert result.sections()[0].blocks[0].warning


def test_too_few_subjects_or_something_else_is_refused(tmp_path):
    one, two = findings("toy", a="holds"), findings("lm", a="holds")
    for sources, message in [
        ([one], "at least two"),
        ([one, tmp_path], "Cannot read"),
        ([one, compare(one, two)], "not 'compare'"),
    ]:
        with pytest.raises(TaskvecError, match=message):
            compare(*sources)


@pytest.mark.parametrize(("weights", "subjects"), [((1.0,), 2), ((2.0,), 3)])
def test_audits_join_by_their_weights_and_not_by_their_revision(weights, subjects):
    def audit(theory, **fields):
        model = ModelInfo(name="lm", n_layers=1, d_model=2, **fields)
        return findings("lm", theory, a="holds").model_copy(update={"model": model})

    first = audit("concepts", fingerprint=(1.0,))
    second = audit("depth", fingerprint=weights, revision="abc")
    assert len(compare(findings("toy", a="holds"), first, second).subjects) == subjects
