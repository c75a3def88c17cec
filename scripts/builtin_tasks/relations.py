"""Relations between the meanings of common words."""

from collections.abc import Iterator

from scripts.builtin_tasks.sources import CORRECTED, WORDNET, task
from scripts.builtin_tasks.wordnet import Synset, WordNet, is_plain
from taskvec.tasks import Task

_PARTS = {"noun": "noun", "verb": "verb", "adj": "adjective", "adv": "adverb"}
# WordNet's numbers for the files that it sorts nouns into.
_TOPICS = {5: "animal", 6: "object", 8: "body", 13: "food", 18: "person", 20: "plant"}


def tasks(wordnet: WordNet) -> Iterator[Task]:
    yield task("antonym", "lexical", "A word's opposite", _antonyms(wordnet), WORDNET, CORRECTED)
    yield task("synonym", "lexical", "A word that means the same", _synonyms(wordnet), WORDNET)
    parts = {
        word: name
        for part, name in _PARTS.items()
        for word in wordnet.common(part, 1, 5)[:100]
        if sum((word, each) in wordnet.senses for each in _PARTS) == 1
    }
    yield task("part-of-speech", "lexical", "Noun, verb, adjective or adverb", parts, WORDNET)
    description = f"A noun's kind: {', '.join(_TOPICS.values())}"
    yield task("noun-category", "lexical", description, _categories(wordnet), WORDNET, CORRECTED)


def _senses(wordnet: WordNet, word: str) -> list[Synset]:
    """Every sense of the word, commonest first."""
    counted = [
        (wordnet.uses.get((word, part), {}).get(at, 0), sense)
        for part in _PARTS
        for at, sense in enumerate(wordnet.senses.get((word, part), ()))
    ]
    return [sense for _, sense in sorted(counted, key=lambda entry: -entry[0])]


def _antonyms(wordnet: WordNet) -> dict[str, list[str]]:
    """Words whose commonest sense has a common opposite. Other senses' opposites are right too."""
    pairs = {}
    for word in (word for part in _PARTS for word in wordnet.common(part, 0.5, 8)):
        by_sense = [
            sorted(filter(is_plain, wordnet.linked(word, sense, "!")), key=wordnet.count)[::-1]
            for sense in _senses(wordnet, word)
        ]
        if by_sense[0] and wordnet.count(by_sense[0][0]) >= 4:
            pairs[word] = [opposite for opposites in by_sense for opposite in opposites]
    return pairs


def _synonyms(wordnet: WordNet) -> dict[str, list[str]]:
    """Words that share their commonest sense. Whatever else names that sense is right too."""
    pairs = {}
    for word in (
        word for part in ("noun", "verb", "adj") for word in wordnet.common(part, 0.7, 10)
    ):
        sense = _senses(wordnet, word)[0]
        others = [w for w in sense.words if is_plain(w) and w[:4] != word[:4]]
        close = [w for w in others if wordnet.count(w) >= 8 and _senses(wordnet, w)[0] is sense]
        if close:
            pairs[word] = [max(close, key=wordnet.count), *others]
    return pairs


def _categories(wordnet: WordNet) -> dict[str, str]:
    pairs: dict[str, str] = {}
    nouns = wordnet.common("noun", 0.9)
    for topic, name in _TOPICS.items():
        members = [n for n in nouns if wordnet.senses[n, "noun"][0].topic == topic]
        pairs |= dict.fromkeys(members[:70], name)
    return pairs
