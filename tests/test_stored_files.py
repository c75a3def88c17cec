"""Files saved by each release keep opening, whole."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import taskvec as tv

RELEASES = sorted((Path(__file__).parent / "stored").iterdir())
READERS = {
    "probe": tv.ProbeResult,
    "heads": tv.HeadRanking,
    "audit": tv.Findings,
    "concepts": tv.Training,
    "sweep": tv.SweepResult,
}

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


@pytest.mark.parametrize("name", READERS)
def test_a_result_opens_with_every_value_and_renders(release, name):
    stored = json.loads((release / name / "result.json").read_bytes())
    result = READERS[name].load(release / name)
    loaded = result.model_dump(mode="json")
    assert all(loaded[key] == value for key, value in stored.items() if key != "files")
    assert "<" in result._repr_html_()


def test_vectors_open_and_still_fit_their_model(release, gpt2):
    for path in (release / "probe").glob("*.safetensors"):
        vector = tv.Vector.load(path)
        vector.check(gpt2)
        assert torch.equal(vector.tensor, load_file(path)["vector"])
    vector = tv.Vector.load(release / "probe/difference.safetensors")
    [example, *_] = tv.ProbeResult.load(release / "probe").methods["difference"].examples
    assert tv.patch(gpt2, vector, example.input)["with"][0].startswith(example.patched)


def test_toys_open_with_their_weights(release):
    for config in release.rglob("checkpoints/config.yaml"):
        for name, model in tv.load_toy(config.parents[1]).models.items():
            stored = load_file(config.with_name(f"{name}.safetensors")).values()
            for weight in model.state_dict().values():
                assert any(torch.equal(weight, tensor) for tensor in stored)
