import pytest

from taskvec.errors import TaskvecError
from taskvec.tasks import Task, builtin_names
from taskvec.tasks.builtin import DATA


def answers(name):
    return {pair.input: pair.outputs for pair in Task.load(name)}


def test_the_catalogue_lists_every_data_file():
    assert len(builtin_names()) >= 24
    assert {path.stem for path in DATA.glob("*.json")} == {"catalogue", *builtin_names()}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", builtin_names())
def test_a_builtin_is_credited_and_large_enough_to_score(name):
    task = Task.load(name)
    assert task.description and task.source and task.licence and task.family
    assert len(task.split().test) >= 30
    assert sum(pair.input in pair.outputs for pair in task) <= 0.02 * len(task)


@pytest.mark.parametrize("family", ["verbs", "country-lists", "word-lists"])
def test_a_family_is_a_full_grid_with_one_split(family):
    splits = [Task.load(name).split(5) for name in builtin_names(family)]
    assert len(splits) >= 4
    assert len({tuple(tuple(pair.input for pair in side) for side in s) for s in splits}) == 1


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("present-past", "take", ("took",)),
        ("present-past", "learn", ("learned", "learnt")),
        ("present-past", "pay", ("paid",)),
        ("present-participle", "write", ("written",)),
        ("singular-plural", "child", ("children",)),
        ("adjective-comparative", "good", ("better",)),
        ("country-capital", "Australia", ("Canberra",)),
        ("country-capital", "Bolivia", ("Sucre", "La Paz")),
        ("country-code", "Namibia", ("NA",)),
        ("element-symbol", "iron", ("Fe",)),
        ("antonym", "hot", ("cold",)),
        ("english-french", "Monday", ("lundi",)),
        ("capitalize", "window", ("Window",)),
    ],
)
def test_known_answers(name, text, expected):
    assert answers(name)[text] == expected


def test_the_list_tasks_agree_with_the_capitals():
    capitals = answers("country-capital")
    for end, at in (("first", 0), ("last", -1)):
        copies = answers(f"{end}-copy")
        for text, cities in answers(f"{end}-capital").items():
            assert copies[text] == (text.split(", ")[at],)
            assert cities == capitals[text.split(", ")[at]]


def test_an_unknown_family_points_to_the_nearest():
    with pytest.raises(TaskvecError, match="Did you mean 'verbs'"):
        builtin_names("verb")
