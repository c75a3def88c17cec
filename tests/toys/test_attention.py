import pytest
import torch

from taskvec.toys.attention import AttentionBlock, Head

WEIGHT = {
    "softmax": lambda q, k: torch.exp(q @ k),
    "linear": lambda q, k: q @ k,
    "relu": lambda q, k: (q @ k).clamp(min=0),
    "rbf": lambda q, k: torch.exp(-(torch.dist(q, k) ** 2)),
}


def random(*shape, seed):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).double() / 2


@pytest.mark.parametrize("kernel", WEIGHT)
@pytest.mark.parametrize("query_only", [False, True])
def test_the_block_equals_attention_written_token_by_token(kernel, query_only):
    shapes = [(4, 3), (4, 3), (4, 2), (2, 4)]
    heads = [
        Head(*(random(*shape, seed=10 * h + i) for i, shape in enumerate(shapes)), kernel)
        for h in range(2)
    ]
    tokens = random(6, 4, seed=99)
    expected = tokens.clone()
    for head in heads:
        for j, token in enumerate(tokens):
            context = tokens[:-1]
            weights = torch.stack([WEIGHT[kernel](token @ head.W_Q, t @ head.W_K) for t in context])
            weights /= weights.sum() if kernel == "softmax" else len(context)
            expected[j] += weights @ context @ head.W_V @ head.W_O
    actual = AttentionBlock()(tokens[None], heads, query_only=query_only)[0]
    torch.testing.assert_close(actual, expected[-len(actual) :], atol=1e-13, rtol=0)
    assert len(actual) == (1 if query_only else 6)
