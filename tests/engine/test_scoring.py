import pytest
import torch

from taskvec.engine import Edit, Engine, Prompter, Request, generate, load, log_likelihood, mark
from taskvec.errors import TaskvecError
from taskvec.tasks import Pair, Template
from tests import reference
from tests.tiny import byte_tokenizer, save_tiny, word_tokenizer

CHAT = (
    "<s>{% for m in messages %}[{{ m.role }}]{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)


def test_the_default_prompt_has_one_bos_and_answers_keep_their_space(gpt2):
    prompter = Prompter(gpt2)
    episode = prompter.episode([Pair("go", ("went",))], Pair("swim", ("swam",)))
    assert prompter.decode(episode.prompt) == "<|endoftext|>Q: go\nA: went\n\nQ: swim\nA:"
    assert episode.answers[0].tokens == tuple(gpt2.tokenizer.encode("A: swam")[-2:])
    assert prompter.tokens("<|endoftext|>Hi").count(gpt2.tokenizer.bos_token_id) == 1


def test_a_tokenizer_without_bos_gets_none(tmp_path):
    model = load(save_tiny(tmp_path, "llama", byte_tokenizer(bos_token=None)))
    assert Prompter(model).decode(Prompter(model).prompt((), "x")) == "Q: x\nA:"


def test_a_chat_template_is_applied_once(tmp_path):
    model = load(save_tiny(tmp_path, "llama", byte_tokenizer(chat_template=CHAT)))
    prompter = Prompter(model, Template(chat=True, instruction="Be brief."))
    episode = prompter.episode([Pair("a", ("b",))], Pair("c", ("d e",)))
    assert prompter.decode(episode.prompt) == (
        "<s>[system]Be brief.</s>[user]a</s>[assistant]b</s>[user]c</s>[assistant]"
    )
    assert episode.answers[0].text == "d e"


def test_braces_in_a_pair_stay_text():
    text = Template("{input} -> {output}").text([("{output}", "{input}")], "{0}")
    assert text == "{output} -> {input}\n{0} ->"


def test_a_lone_space_is_not_the_first_token(tiny):
    answer = Prompter(tiny()).episode((), Pair("x", ("42",))).answers[0]
    assert Prompter(tiny()).decode(answer.opening) == " 4"


def test_an_answer_that_merges_with_its_prompt_is_refused(gpt2):
    with pytest.raises(TaskvecError, match="merges with the end of its prompt"):
        Prompter(gpt2, "{input}{output}").episode((), Pair("cat", ("s",)))


@pytest.mark.parametrize(
    ("answers", "correct", "first_token"),
    [
        (("Los Angeles",), True, True),
        (("Boston", "Los Angeles"), True, True),
        (("Los Alamos", "Los Angeles"), True, True),
        (("Los Alamos",), False, True),
        (("Los Angel",), False, True),
        (("Boston",), False, False),
    ],
)
def test_whole_answers_and_first_tokens_are_judged_apart(gpt2, answers, correct, first_token):
    prompter, copied = Prompter(gpt2), ["New York", "San Diego", "Hong Kong"]
    episode = prompter.episode([Pair(x, (x,)) for x in copied], Pair("Los Angeles", answers))
    marks = mark(Engine(gpt2), prompter, [episode])
    assert (marks.correct[0], marks.first_token[0]) == (correct, first_token)


def test_an_answer_that_runs_on_into_a_longer_word_is_wrong(gpt2):
    prompter, copied = Prompter(gpt2), ["aardvarks", "wombats", "ocelots"]
    shown = [Pair(x, (x,)) for x in copied]
    short, full = (prompter.episode(shown, Pair("zebras", (y,))) for y in ("zeb", "zebras"))
    assert mark(Engine(gpt2), prompter, [short, full]).correct.tolist() == [False, True]


@pytest.mark.parametrize("architecture", ["gpt2", "mistral", "bloom"])
def test_greedy_answers_match_plain_transformers(tmp_path, architecture):
    words = [f"w{i}" for i in range(40)]
    folder = save_tiny(tmp_path, architecture, word_tokenizer(words))
    model, plain = load(folder), reference.plain_model(folder)
    engine, prompter = Engine(model), Prompter(model)
    edits = [Edit("resid_post", 1, torch.linspace(-2, 2, 32))]
    prompts = [prompter.prompt((), " ".join(words[i : i + 1 + i % 8])) for i in range(16)]
    wanted = [reference.greedy(plain, prompt, edits, 4) for prompt in prompts]
    found = generate(engine, prompter, prompts, [edits] * 16, max_tokens=4, stop=None)
    assert found == [tokens[: tokens.index(1)] if 1 in tokens else tokens for tokens in wanted]

    likelihoods = log_likelihood(engine, prompts, wanted, [edits] * 16)
    for prompt, tokens, likelihood in zip(prompts, wanted, likelihoods, strict=True):
        rows = reference.log_probs(plain, Request(prompt, edits, tokens[:-1]))
        assert likelihood == pytest.approx(rows[range(4), tokens].sum().item(), abs=1e-4)


def test_a_word_outside_the_vocabulary_is_never_right(tmp_path):
    model = load(save_tiny(tmp_path, "llama", word_tokenizer(["a"])))
    engine, prompter = Engine(model), Prompter(model)
    says_unknown = [Edit("resid_post", 3, 50 * model.W_U[:, 2].detach(), "replace")]
    episode = prompter.episode((), Pair("a", ("zebra",)))
    assert generate(engine, prompter, [episode.prompt], [says_unknown], max_tokens=1) == [(2,)]
    marks = mark(engine, prompter, [episode], [says_unknown])
    assert not marks.correct[0]
    assert not marks.first_token[0]


def test_an_answer_ends_with_the_separator_or_with_its_chat_turn(gpt2, tmp_path):
    pair = Pair("go", ("went",))
    plain, listed = Prompter(gpt2), Prompter(gpt2, "{input} -> {output},")
    assert [p.decode(p.ending(pair)) for p in (plain, listed)] == ["\n", ","]
    turns = "{% for m in messages %}{{ m.content }}</s>{% endfor %}"
    model = load(save_tiny(tmp_path, "llama", byte_tokenizer(chat_template=turns)))
    assert Prompter(model, Template(chat=True)).ending(pair) == (model.tokenizer.eos_token_id,)


def test_a_single_token_is_spelled_as_the_template_spells_answers(gpt2):
    spaced, bare = Prompter(gpt2), Prompter(gpt2, "{input}\n{output}\n")
    assert [p.decode([p.single_token("dog")]) for p in (spaced, bare)] == [" dog", "dog"]
    assert spaced.single_token("dogged-dog") is None


@pytest.mark.parametrize("memory", [None, 2**17])
@pytest.mark.parametrize("architecture", ["gpt2", "llama", "mistral"])
def test_long_edited_generations_match_plain_transformers(tiny, tiny_folder, architecture, memory):
    model, plain = tiny(architecture), reference.tiny_plain_model(tiny_folder(architecture))
    value = torch.linspace(-2, 2, 32)
    once, always = Edit("resid_post", 1, value), Edit("mlp_out", 2, value, onward=True)
    cases = [(p, e) for p in [(3, 4, 5), (3, 4, 5), (3, 9)] for e in ([], [once], [once, always])]
    # This prompt is an earlier one with its first generated token, but the edit moves with it.
    cases.append(((3, 4, 5, *reference.greedy(plain, (3, 4, 5), [once], 1)), [once]))
    engine, prompter = Engine(model, memory=memory), Prompter(model)
    for _ in range(2):
        found = generate(engine, prompter, *zip(*cases, strict=True), max_tokens=14, stop=None)
        for tokens, case in zip(found, cases, strict=True):
            wanted = (*reference.greedy(plain, *case, 14), model.tokenizer.eos_token_id)
            assert tokens == wanted[: wanted.index(wanted[-1])]


def test_each_generated_token_runs_once(tiny):
    model, widths = tiny(), []
    edits = [[Edit("resid_post", 0, torch.ones(32))]]
    engine = Engine(model)
    assert engine.packs
    with model.blocks[2].register_forward_pre_hook(lambda _, x: widths.append(x[0].numel() // 32)):
        [tokens] = generate(engine, Prompter(model), [(3, 4, 5)], edits, max_tokens=30, stop=None)
    assert (len(tokens), sum(widths)) == (30, 2 + 30)
