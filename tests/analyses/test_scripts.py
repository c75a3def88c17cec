"""The analyses and benchmarks take too long to run here, but a moved name must not break them."""

import ast

import pytest

from tests.manual.pages import ROOT

SCRIPTS = sorted([*ROOT.glob("analyses/*.py"), *ROOT.glob("benchmarks/**/*.py")])


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: str(path.relative_to(ROOT)))
def test_everything_that_a_script_imports_exists(script, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "analyses")
    nodes = ast.parse(script.read_text(encoding="utf-8")).body
    imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    exec(compile(ast.Module(imports, []), script, "exec"), {})
