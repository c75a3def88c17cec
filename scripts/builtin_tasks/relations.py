"""Relations between the meanings of common words."""

from collections.abc import Iterator

from scripts.builtin_tasks.sources import CORRECTED, WORDNET, task
from scripts.builtin_tasks.wordnet import Synset, WordNet, is_plain
from taskvec.tasks import Task

_PARTS = {"noun": "noun", "verb": "verb", "adj": "adjective", "adv": "adverb"}
# The WordNet sense that heads each category, as (word, sense number).
_CATEGORIES = {
    "animal": ("animal", 0),
    "plant": ("plant", 1),
    "vehicle": ("vehicle", 0),
    "clothing": ("clothing", 0),
    "building": ("building", 0),
    "drink": ("beverage", 0),
    "furniture": ("furniture", 0),
}
# Model-written corrections, from reading every pair.
_NO_CLEAR_OPPOSITE = """
    all avoid badness bore charged common complain continue delay differ gross intelligence
    intermediate know let manage nuclear other primary separation stiffen stranger suffer walk
"""
_NO_CLEAR_SYNONYM = """
    authorities engagement figure grounds papers passage shooting shot snap curse swear fit
    accommodate nothing recover someone war warfare
"""
_NO_CLEAR_CATEGORY = """
    andrena beef bronc buckskin cows oxen mankind queen architecture bawdyhouse brothel creche
    feedlot accessory accouterment bandoleer boater bolo gallus slicker chocolate vintage bitters
    applejack booth fauteuil escritoire wheelchair banana diatom dichondra triphammer bogy brig
    buckboard gig missile teacart balloon toddy manzanita kamikaze charger laundry levis landrover
    hostelry interceptor ketch pirogue trouser sloe
"""
_STRAY_OPPOSITES = """
    middle center androgynous serviceman retrograde alternating undomestic phlegmy singly express
    leaky inclined functional out mind saved neutral inverse yield flat supernatural second
"""
_USUAL_OPPOSITES = {
    "big": "small",
    "bright": "dark dim",
    "beginning": "end",
    "few": "many",
    "front": "back",
    "loose": "tight",
    "lose": "win",
    "loud": "quiet",
    "rear": "front",
    "sad": "happy",
    "happy": "sad",
    "same": "different",
    "small": "big",
    "stand": "sit",
    "stay": "leave go",
    "stop": "go",
    "easy": "hard",
    "safe": "dangerous unsafe",
}


def tasks(wordnet: WordNet) -> Iterator[Task]:
    yield task("antonym", "lexical", "A word's opposite", _antonyms(wordnet), WORDNET, CORRECTED)
    yield task(
        "synonym", "lexical", "A word that means the same", _synonyms(wordnet), WORDNET, CORRECTED
    )
    parts = {
        word: name
        for part, name in _PARTS.items()
        for word in wordnet.common(part, 1, 5)[:100]
        if sum((word, each) in wordnet.senses for each in _PARTS) == 1
        # WordNet knows no prepositions or determiners, and lists a verb's forms under the verb.
        and not word.endswith(("ed", "ing", "own"))
        and word not in ("along", "around", "before", "below", "though", "yet", "every", "another")
    }
    yield task("part-of-speech", "lexical", "Noun, verb, adjective or adverb", parts, WORDNET)
    description = f"A noun's kind: {', '.join(_CATEGORIES)}"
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
        if (
            by_sense[0]
            and wordnet.count(by_sense[0][0]) >= 4
            and word not in _NO_CLEAR_OPPOSITE.split()
        ):
            found = [w for each in by_sense for w in each if w not in _STRAY_OPPOSITES.split()]
            pairs[word] = _USUAL_OPPOSITES.get(word, "").split() + found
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
        if close and word not in _NO_CLEAR_SYNONYM.split():
            pairs[word] = [max(close, key=wordnet.count), *others]
    return pairs


def _categories(wordnet: WordNet) -> dict[str, str]:
    """Up to 32 common nouns for each category, by their commonest sense."""
    heads = {name: wordnet.senses[word, "noun"][at] for name, (word, at) in _CATEGORIES.items()}
    members: dict[str, list[str]] = {name: [] for name in heads}
    for noun in wordnet.common("noun", 0.7):
        above = wordnet.ancestors(wordnet.senses[noun, "noun"][0])
        kinds = [name for name, head in heads.items() if head in above]
        if len(kinds) == 1 and noun not in (*heads, *_NO_CLEAR_CATEGORY.split()):
            members[kinds[0]].append(noun)
    return {noun: name for name, nouns in members.items() for noun in nouns[:32]}
