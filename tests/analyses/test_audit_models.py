import taskvec as tv
from analyses import audit_models
from taskvec.stats import Estimate
from taskvec.theories.claim import Claim, Evidence


def test_a_saved_audit_is_not_rerun_and_only_its_own_block_is_rewritten(tmp_path, monkeypatch):
    evidence = Evidence("fails", Estimate(value=0.7, low=0.5, high=0.9, n=6))
    finding = Claim("some-claim", "concepts", "", "", "", "", lambda _: evidence).run(None)
    tv.Findings(subject="m", settings={}, claims=[finding]).save(tmp_path / "absent/concepts")
    block = "<!-- verdicts: {} -->\nold\n<!-- end of verdicts -->\n"
    page, config = tmp_path / "page.md", tmp_path / "config.yaml"
    page.write_text(block.format("concepts") + "prose\n" + block.format("depth"))
    config.write_text(f"models: [no/absent]\ntheories: [concepts]\nout: {tmp_path}\npage: {page}")
    monkeypatch.setattr("sys.argv", ["audit_models.py", str(config)])
    audit_models.main()
    concepts, rest = page.read_text().split("prose\n")
    assert "| `some-claim` | **fails**<br>0.7 [0.5, 0.9] |" in concepts
    assert "old" not in concepts
    assert rest == block.format("depth")
