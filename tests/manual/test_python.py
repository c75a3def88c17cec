"""The manual's Python examples run, and its links lead somewhere."""

import re

import matplotlib.pyplot as plt
import pytest

import taskvec as tv
from tests.manual.pages import PAGES, blocks


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "python")))
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code in blocks(page, "python"):
        exec(compile(code, page, "exec"), namespace)
    plt.close("all")


def test_links_between_pages_lead_somewhere():
    for page in PAGES.values():
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


def test_the_reference_lists_every_public_name():
    reference = PAGES["docs/api.md"].read_text(encoding="utf-8")
    assert [name for name in tv.__all__ if not re.search(rf"`{name}\b", reference)] == []
