import runpy
from pathlib import Path

ANALYSES = Path(__file__).parents[2] / "analyses"


def test_the_analysis_rewrites_its_own_block_and_no_other(tiny_folder, tmp_path, monkeypatch):
    block = "<!-- verdicts: {} -->\nold\n<!-- end of verdicts -->\n"
    page, config = tmp_path / "page.md", tmp_path / "config.yaml"
    page.write_text(block.format("softmax") + "prose\n" + block.format("depth"))
    config.write_text(
        f"models: [{tiny_folder()}]\ntheories: [softmax]\nout: {tmp_path / 'out'}\npage: {page}"
    )
    monkeypatch.syspath_prepend(ANALYSES)
    monkeypatch.setattr("sys.argv", ["audit_models.py", str(config)])
    runpy.run_path(str(ANALYSES / "audit_models.py"), run_name="__main__")
    softmax, rest = page.read_text().split("prose\n")
    assert "| `count-law` | **not applicable** |" in softmax
    assert "old" not in softmax
    assert rest == block.format("depth")
