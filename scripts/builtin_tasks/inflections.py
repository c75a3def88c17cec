"""Forms of common verbs, nouns and adjectives."""

from collections.abc import Iterator

from lemminflect import getAllInflections

from scripts.builtin_tasks.sources import CORRECTED, LEMMINFLECT, RULE, WORDNET, task
from scripts.builtin_tasks.wordnet import WordNet
from taskvec.tasks import Task

_SOURCES = WORDNET, LEMMINFLECT, CORRECTED

# Model-written corrections, from reading every form that the lexicon gave.
_WRONG = """
    payed staid occured occuring refered refering flied teared tieing staves instals areae rooves
    phenomenons illest iller littler littlest realer realest commoner commonest moderner modernest
    distincter distinctest rapider rapidest exacter exactest goldener goldenest civiller civillest
    damneder damndest damnedest number numbest weeer weest merer merest proner pronest apter aptest
    tranquiller tranquiler loyaller brittler scanter abrupter acuter purpler maturer stabler sorer
    yellower intenser profounder severer soberer slenderer sincerer bitterer sheerer hollower
    bended
"""
_UNCOUNTED = """
    information nothing air earth money evidence literature blood training smoke education
    importance existence equipment radiation knowledge onset labor staining planning significance
    marketing suffering breath coffee growth completion silence relief extent maturity thyroid
    nature water fig behavior absence hair faith imagination anxiety management music attention
"""
_FORMS = {
    "VBD": {"lie": "lay lied", "leap": "leaped leapt", "light": "lit lighted"},
    "VBN": {
        "get": "gotten got",
        "show": "shown showed",
        "prove": "proved proven",
        "bear": "borne born",
        "lie": "lain lied",
        "hang": "hung hanged",
        "learn": "learned learnt",
        "burn": "burned burnt",
        "lean": "leaned leant",
        "leap": "leaped leapt",
        "smell": "smelled smelt",
        "shine": "shone shined",
    },
    "NNS": {"person": "people persons"},
    "JJR": {
        "true": "truer",
        "blue": "bluer",
        "free": "freer",
        "vague": "vaguer",
        "far": "farther further",
    },
    "JJS": {
        "true": "truest",
        "blue": "bluest",
        "free": "freest",
        "vague": "vaguest",
        "far": "farthest furthest",
    },
}


def forms(word: str, tag: str) -> list[str]:
    if word in _FORMS.get(tag, {}):
        return _FORMS[tag][word].split()
    known = getAllInflections(word)
    # The lexicon gives a participle only where it differs from the past tense.
    found = known.get(tag) or (known.get("VBD", ()) if tag == "VBN" else ())
    return [form for form in found if form.isalpha() and form not in _WRONG.split()]


def tasks(wordnet: WordNet) -> Iterator[Task]:
    yield from _verbs(wordnet)
    yield from _nouns(wordnet)
    yield from _adjectives(wordnet)


def _verbs(wordnet: WordNet) -> Iterator[Task]:
    tags = {
        "present-past": ("VBD", "A verb's past tense"),
        "present-participle": ("VBN", "A verb's past participle"),
        "present-gerund": ("VBG", "A verb's -ing form"),
        "present-third-person": ("VBZ", "A verb's third person singular"),
    }
    verbs = [
        verb
        for verb in wordnet.common("verb")
        # A verb that is its own past (put) could be answered by copying.
        if verb not in forms(verb, "VBD") and all(forms(verb, tag) for tag, _ in tags.values())
    ][:500]
    for name, (tag, description) in tags.items():
        yield task(name, "verbs", description, {v: forms(v, tag) for v in verbs}, *_SOURCES)
    for name, description, rule in [
        ("verb-capitalize", "A verb with a capital letter", str.capitalize),
        ("verb-uppercase", "A verb in capitals", str.upper),
        ("verb-first-letter", "A verb's first letter", lambda verb: verb[0]),
    ]:
        yield task(name, "verbs", description, {v: rule(v) for v in verbs}, WORDNET, RULE)
    pasts = [(forms(verb, "VBD")[0], verb) for verb in verbs]
    yield task("past-present", "morphology", "A past tense's base verb", pasts, *_SOURCES)


def _nouns(wordnet: WordNet) -> Iterator[Task]:
    plurals = {
        noun: [form for form in forms(noun, "NNS") if form != noun]
        for noun in wordnet.common("noun", share=0.8)
        if forms(noun, "NNS")[:1] not in ([], [noun]) and noun not in _UNCOUNTED.split()
    }
    plurals = dict(list(plurals.items())[:500])
    yield task("singular-plural", "morphology", "A noun's plural", plurals, *_SOURCES)
    singulars = [(many[0], noun) for noun, many in plurals.items()]
    yield task("plural-singular", "morphology", "A plural's singular", singulars, *_SOURCES)


def _adjectives(wordnet: WordNet) -> Iterator[Task]:
    adjectives = [
        word for word in wordnet.common("adj", 0.5, 3) if forms(word, "JJR") and forms(word, "JJS")
    ]
    for degree, tag in (("comparative", "JJR"), ("superlative", "JJS")):
        pairs = {word: forms(word, tag) for word in adjectives}
        yield task(
            f"adjective-{degree}", "morphology", f"An adjective's {degree}", pairs, *_SOURCES
        )
    common = set(wordnet.common("adj", fewest=3))
    adverbs = [
        (adjective, adverb)
        for adverb in wordnet.common("adv", fewest=3)
        for adjective in wordnet.linked(adverb, wordnet.senses[adverb, "adv"][0], "\\")
        if adjective in common and adverb.endswith("ly") and adverb.startswith(adjective[:-2])
    ]
    yield task("adjective-adverb", "morphology", "An adjective's -ly adverb", adverbs, WORDNET)
