import random

import pytest

from taskvec.errors import TaskvecError
from taskvec.tasks import Task


def numbered(n, answer="answer"):
    return Task({f"word{i}": f"{answer}{i}" for i in range(n)})


def inputs(splits):
    return [[pair.input for pair in side] for side in splits]


@pytest.mark.parametrize("seed", range(20))
def test_nothing_leaks_and_the_order_of_rows_is_irrelevant(seed):
    draw = random.Random(seed)
    rows = [(f"w{i}", f"w{draw.randrange(300)}") for i in range(200)]
    rows += [(b, a) for a, b in draw.sample(rows, 40)]
    rows += [(a.upper(), b) for a, b in draw.sample(rows, 30)]
    task = Task(rows)
    splits = task.split(seed)
    assert sorted(pair for side in splits for pair in side) == sorted(task.pairs)
    side_of = {pair.input: at for at, side in enumerate(splits) for pair in side}
    for a, b in rows:
        for c, d in rows:
            if a.lower() == c.lower() or (a.lower(), b.lower()) == (d.lower(), c.lower()):
                assert side_of[a] == side_of[c]
    assert [len(side) / len(task) for side in splits] == pytest.approx([0.5, 0.2, 0.3], abs=0.02)
    assert Task(draw.sample(rows, len(rows))).split(seed) == splits


def test_a_chain_is_not_one_group():
    assert [len(side) for side in Task({n: n + 1 for n in range(100)}).split()] == [50, 20, 30]


def test_the_labels_do_not_move_an_input_but_the_seed_does():
    assert inputs(numbered(90).split(3)) == inputs(numbered(90, "other").split(3))
    assert set(numbered(90).split(3).test) != set(numbered(90).split(4).test)


def test_the_head_of_a_split_is_a_fair_sample():
    task = numbered(200)
    heads = [int(pair.input[4:]) for seed in range(40) for pair in task.split(seed).test[:10]]
    assert sum(heads) / len(heads) == pytest.approx(99.5, abs=10)
    assert len(set(heads)) > 150


@pytest.mark.parametrize(("shots", "fewest"), [(10, 21), (5, 11), (4, 9), (3, 8), (0, 8)])
def test_the_error_for_too_few_pairs_names_the_true_minimum(shots, fewest):
    for n in range(1, fewest):
        with pytest.raises(TaskvecError, match=f"Too few pairs.*at least {fewest} "):
            numbered(n).split(shots=shots)
    for n in range(fewest, fewest + 12):
        train, dev, test = numbered(n).split(shots=shots)
        assert len(train) > shots and len(dev) >= 2 and len(test) >= 2


def test_pairs_that_all_hang_together_cannot_be_split():
    with pytest.raises(TaskvecError, match="60 must stay together"):
        Task({n: [n - 1, n + 1] for n in range(60)}).split()


def test_one_large_group_goes_to_train():
    task = Task({**{n: [n - 1, n + 1] for n in range(45)}, **{f"w{n}": "x" for n in range(55)}})
    for seed in range(10):
        assert [len(side) for side in task.split(seed)] == [50, 20, 30]
