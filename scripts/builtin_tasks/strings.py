"""Tasks on spellings, numbers and lists, made by rule."""

from collections.abc import Callable, Iterator, Sequence

from scripts.builtin_tasks.facts import capitals
from scripts.builtin_tasks.sources import CLDR, CORRECTED, GEONAMES, RULE, WORDNET, task
from scripts.builtin_tasks.wordnet import WordNet
from taskvec.stats import stream
from taskvec.tasks import Task

_ENDS = {"first": 0, "last": -1}


def tasks(wordnet: WordNet) -> Iterator[Task]:
    words = wordnet.common("noun")[:400] + wordnet.common("adj")[:200]
    rules: list[tuple[str, str, Callable[[str], str]]] = [
        ("capitalize", "A word with a capital letter", str.capitalize),
        ("uppercase", "A word in capitals", str.upper),
        ("first-letter", "A word's first letter", lambda word: word[0]),
        ("last-letter", "A word's last letter", lambda word: word[-1]),
    ]
    for name, description, rule in rules:
        yield task(name, "string", description, {w: rule(w) for w in words}, WORDNET, RULE)
    lowered = {word.upper(): word for word in words}
    yield task("lowercase", "string", "A word in small letters", lowered, WORDNET, RULE)
    for name, step in (("next", 1), ("previous", -1)):
        numbers = {str(number): str(number + step) for number in range(1, 401)}
        yield task(f"{name}-number", "string", f"The {name} whole number", numbers, RULE)
    yield from _country_lists()
    yield from _word_lists(words[:400])


def _lists(items: Sequence[str], purpose: str) -> list[list[str]]:
    random = stream(0, purpose)
    return [[items[at] for at in random.permutation(len(items))[:3]] for _ in range(500)]


def _country_lists() -> Iterator[Task]:
    """Todd et al.'s algebra: last-capital = last-copy + first-capital - first-copy."""
    cities = capitals(smallest_population=5_000_000)
    lists = _lists(sorted(country for country in cities if " " not in country), "countries")
    sources = GEONAMES, CLDR, CORRECTED, RULE
    for end, at in _ENDS.items():
        copies = {", ".join(row): row[at] for row in lists}
        description = f"{end} of three countries"
        yield task(f"{end}-copy", "country-lists", f"The {description}", copies, *sources)
        pairs = {text: cities[country] for text, country in copies.items()}
        description = f"The capital of the {description}"
        yield task(f"{end}-capital", "country-lists", description, pairs, *sources)


def _word_lists(words: Sequence[str]) -> Iterator[Task]:
    lists = _lists(words, "words")
    for end, at in _ENDS.items():
        copies = {", ".join(row): row[at] for row in lists}
        description = f"The {end} of three words"
        yield task(f"{end}-word", "word-lists", description, copies, WORDNET, RULE)
        pairs = {text: word.capitalize() for text, word in copies.items()}
        description = f"{description}, with a capital letter"
        yield task(f"{end}-capitalize", "word-lists", description, pairs, WORDNET, RULE)
