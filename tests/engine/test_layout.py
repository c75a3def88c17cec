import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from taskvec.engine.layout import lay_out
from taskvec.engine.prefixes import PrefixTree


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    prompts=st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9), min_size=1, max_size=30),
    already_run=st.integers(0, 10),
    most_keys=st.integers(9, 60),
    token_cost=st.integers(0, 3000),
)
def test_every_node_sees_exactly_its_ancestors(prompts, already_run, most_keys, token_cost):
    tree = PrefixTree()
    paths = [tree.path(tuple(prompt)) for prompt in sorted(prompts)]
    lineages = {path[end]: path[: end + 1] for path in paths for end in range(len(path))}
    new = list(lineages.values())[min(already_run, len(lineages) - 1) :]
    padded = np.array([[*path, *[-1] * (9 - len(path))] for path in new])
    layout = lay_out(padded, most_keys, token_cost, 256)
    assert layout.keys.shape[1] <= most_keys
    for index, lineage in enumerate(new):
        row, slot = divmod(index, layout.shape[1])
        assert sorted(layout.keys[row][layout.visible[row, slot]]) == sorted(lineage)
        assert layout.positions[index] == len(lineage) - 1
