"""The package as a user gets it: built, and installed away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def pip(*arguments):
    subprocess.run(
        [sys.executable, "-m", "pip", *map(str, arguments), "--no-deps", "-q"], check=True
    )


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_probe_runs_from_an_installed_copy(source, tiny_folder, tmp_path):
    if source == "wheel":
        pip("wheel", ROOT, "--no-build-isolation", "--wheel-dir", tmp_path)
        [package] = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    site = tmp_path / "site"
    pip("install", package, "--no-build-isolation", "--target", site)
    assert (site / "taskvec/py.typed").exists()

    def run(*command):
        environment = {**os.environ, "PYTHONPATH": str(site)}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert str(site) in run(sys.executable, "-c", "import taskvec; print(taskvec.__file__)")
    options = ["--method", "state", "--shots", "2", "--n-test", "4", "--out", "out"]
    assert "few-shot" in run(site / "bin/taskvec", "probe", tiny_folder(), "antonym", *options)
    assert "<svg" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
