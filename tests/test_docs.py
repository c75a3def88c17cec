"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import typer

import taskvec as tv
from taskvec.cli import app

ROOT = Path(__file__).parent.parent
PAGES = {str(p.relative_to(ROOT)): p for p in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]}


def blocks(page, languages):
    text = PAGES[page].read_text(encoding="utf-8")
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "python")))
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code in blocks(page, "python"):
        exec(compile(code, page, "exec"), namespace)
    plt.close("all")


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "sh|bash")))
def test_shell_examples_name_real_commands_options_and_scripts(page):
    group = typer.main.get_command(app)
    for line in "".join(blocks(page, "sh|bash")).replace("\\\n", " ").splitlines():
        match shlex.split(line, comments=True):
            case ["taskvec", command, *arguments]:
                group.commands[command].make_context(command, arguments)
            case ["python", "-m", module, *_]:
                path = ROOT / module.replace(".", "/")
                assert path.with_suffix(".py").exists() or (path / "__main__.py").exists()
            case ["python", script, *_]:
                assert (ROOT / script).exists()
            case ["make", target]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text()


def test_links_between_pages_lead_somewhere():
    for page in PAGES.values():
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


def test_the_reference_lists_every_public_name():
    reference = PAGES["docs/api.md"].read_text(encoding="utf-8")
    assert [name for name in tv.__all__ if not re.search(rf"`{name}\b", reference)] == []
