import pytest

from taskvec.configs import MAX_BYTES, Settings, as_yaml, read_config
from taskvec.errors import TaskvecError


class Inner(Settings):
    rate: float = 1.0
    steps: int = 1


class Outer(Settings):
    name: str = "x"
    inner: Inner = Inner(steps=7)
    other: Inner = Inner()


def read(tmp_path, content):
    path = tmp_path / "config.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_config(path, Outer)


def test_a_group_given_in_part_keeps_its_other_defaults(tmp_path):
    assert read(tmp_path, "inner: {rate: 1e-4}").inner == Inner(rate=0.0001, steps=7)


def test_aliases_and_merges_work_within_the_limit(tmp_path):
    settings = read(tmp_path, "inner: &a {rate: 2, steps: 3}\nother: {<<: *a, steps: 4}")
    assert settings.other == Inner(rate=2, steps=4)


def test_settings_survive_being_written_and_read(tmp_path):
    settings = Outer(name="no: ü\n", inner={"rate": 1e-7})
    assert read(tmp_path, as_yaml(settings)) == settings


DOUBLING = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("inner: {step: 3}", r"'inner'.*key 'step'. Did you mean 'steps'\?", id="key"),
        pytest.param("inner: {steps: many}", "'inner.steps'.*integer", id="type"),
        pytest.param("inner: {rate: .nan}", "finite", id="nan"),
        pytest.param("name: a\nname: b", "line 2 repeats 'name'", id="repeat"),
        pytest.param("- a", "must hold settings", id="list"),
        pytest.param("", "must hold settings", id="empty"),
        pytest.param("name: [", "Cannot read", id="syntax"),
        pytest.param(b"name: \xff\xfe", "Cannot read", id="bytes"),
        pytest.param("name: !!python/name:print", "Cannot read", id="tag"),
        pytest.param("name: &a [*a]", "no finished anchor", id="cycle"),
        pytest.param("#" * MAX_BYTES + "\n", "64 KiB", id="size"),
        pytest.param("name: " + "[" * 5000, "deeper than the limit", id="depth"),
        pytest.param(CHAIN, "deeper than the limit", id="depth by aliases"),
        pytest.param(DOUBLING, "limit of 20000 values", id="aliases"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(TaskvecError, match=message):
        read(tmp_path, content)


def test_a_folder_is_not_a_config(tmp_path):
    with pytest.raises(TaskvecError, match="no config file"):
        read_config(tmp_path, Outer)
