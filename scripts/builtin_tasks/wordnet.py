"""Common words and their senses, read from WordNet 3.0's database files."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

_PARTS = {"1": "noun", "2": "verb", "3": "adj", "4": "adv", "5": "adj"}
_POINTER_PARTS = {"n": "noun", "v": "verb", "a": "adj", "s": "adj", "r": "adv"}

# Model-written: words that nobody should meet by surprise in a figure, and function words.
_UNWANTED = """
    kill killer murder murderer rape sex sexual slave negro nigger gay queer homosexual naked nude
    breast hell damn bitch ass cock bastard whore suicide torture bomb shoot savage native jew
    racial retarded cripple idiot stupid dumb fat ugly insane crazy erect suck screw strip lynch
    corpse colored coloured primitive oriental thigh virgin thrust penetrate moan dead die
    have not then there here also very just fig words anti
"""
UNWANTED = frozenset(_UNWANTED.split())


class Pointer(NamedTuple):
    symbol: str
    synset: tuple[str, str]
    source: int
    target: int


class Synset(NamedTuple):
    words: list[str]
    pointers: list[Pointer]


class WordNet:
    """`uses[word, part]` counts a word's tagged uses in WordNet's own corpus, sense by sense."""

    def __init__(self, folder: Path) -> None:
        self.synsets: dict[tuple[str, str], Synset] = {}
        self.senses: dict[tuple[str, str], list[Synset]] = {}
        self.uses: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
        for part in ("noun", "verb", "adj", "adv"):
            for fields in _records(folder / f"data.{part}"):
                self.synsets[part, fields[0]] = _synset(fields)
            for fields in _records(folder / f"index.{part}"):
                offsets = fields[-int(fields[2]) :]
                self.senses[fields[0], part] = [self.synsets[part, at] for at in offsets]
        for key, sense, count in _records(folder / "cntlist.rev"):
            word, kind = key.split("%")
            self.uses[word, _PARTS[kind[0]]][int(sense) - 1] += int(count)

    def count(self, word: str, part: str | None = None) -> int:
        parts = [part] if part else ["noun", "verb", "adj", "adv"]
        return sum(self.uses.get((word, each), Counter()).total() for each in parts)

    def common(self, part: str, share: float = 0.6, fewest: int = 1) -> list[str]:
        """Plain words that are this part of speech in `share` of their uses, commonest first."""
        words = [
            word
            for word, each in self.uses
            if each == part
            and is_plain(word)
            and self.count(word, part) >= max(fewest, share * self.count(word))
            and (word, part) in self.senses
            and word in self.senses[word, part][0].words
        ]
        return sorted(words, key=lambda word: (-self.count(word, part), word))

    def ancestors(self, sense: Synset) -> list[Synset]:
        parents = [self.synsets[p.synset] for p in sense.pointers if p.symbol == "@"]
        return parents + [above for parent in parents for above in self.ancestors(parent)]

    def linked(self, word: str, sense: Synset, symbol: str) -> list[str]:
        """The words that this word, in this sense, points to."""
        return [
            self.synsets[pointer.synset].words[pointer.target - 1]
            for pointer in sense.pointers
            if pointer.symbol == symbol and pointer.source
            if sense.words[pointer.source - 1] == word
        ]


def is_plain(word: str) -> bool:
    return bool(re.fullmatch("[a-z]{3,12}", word)) and word not in UNWANTED


def _records(path: Path) -> list[list[str]]:
    lines = path.read_text().splitlines()
    return [line.split("|")[0].split() for line in lines if not line.startswith(" ")]


def _synset(fields: list[str]) -> Synset:
    end = 4 + 2 * int(fields[3], 16)
    words = [re.sub(r"\(.*", "", word) for word in fields[4:end:2]]
    pointers = []
    for at in range(end + 1, end + 1 + 4 * int(fields[end]), 4):
        symbol, offset, part, ends = fields[at : at + 4]
        synset = _POINTER_PARTS[part], offset
        pointers.append(Pointer(symbol, synset, int(ends[:2], 16), int(ends[2:], 16)))
    return Synset(words, pointers)
