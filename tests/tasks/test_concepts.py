import pytest

from taskvec.errors import TaskvecError
from taskvec.tasks.concepts import CONCEPTS, Hierarchy, load_concept


@pytest.mark.parametrize("name", CONCEPTS)
def test_a_built_in_concept_names_its_attribute_and_its_source(name):
    concept = load_concept(name)
    assert (concept.name, concept.family) == (name, CONCEPTS[name])
    assert len(concept) >= 40
    assert concept.source and concept.licence


def test_a_users_concept_is_any_task_file(tmp_path):
    (tmp_path / "young.csv").write_text("input,output\ndog,puppy\ncat,kitten\n")
    assert dict(load_concept(str(tmp_path / "young.csv")).pairs)["cat"] == ("kitten",)


def test_wordnet_nests_each_category_in_its_parent():
    wordnet = Hierarchy.load()
    assert "dog" in wordnet.members["mammal.n.01"]
    assert "dog" in wordnet.members["animal.n.01"]
    assert "dog" not in wordnet.members["plant.n.02"]
    for child, parent in wordnet.parents.items():
        assert set(wordnet.members[child]) < set(wordnet.members[parent])


def test_a_table_and_a_map_give_the_same_hierarchy(tmp_path):
    (tmp_path / "a.json").write_text('{"animal": ["fish", "worm"], "fish": ["cod", "fish"]}')
    (tmp_path / "b.csv").write_text("word,kind\nfish,animal\nworm,animal\ncod,fish\nfish,fish\n")
    for loaded in (
        Hierarchy.load(tmp_path / "a.json"),
        Hierarchy.load(tmp_path / "b.csv", "kind", "word"),
    ):
        assert loaded.members == {"animal": ("cod", "fish", "worm"), "fish": ("cod", "fish")}
        assert loaded.parents == {"fish": "animal"}


@pytest.mark.parametrize(
    ("categories", "words"),
    [
        ({"a": ["b"], "b": ["a"]}, "own ancestor"),
        ({"a": ["c"], "b": ["c"], "c": ["x"]}, "under both"),
        ({str(i): ["x"] for i in range(2001)}, "limit"),
    ],
)
def test_what_is_not_a_tree_is_refused(categories, words):
    with pytest.raises(TaskvecError, match=words):
        Hierarchy(categories)
