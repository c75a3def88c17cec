"""Concepts and categories, as words. `scripts/builtin_concepts.py` makes the built-in files.

A concept is a `Task` of counterfactual pairs, such as king → queen. Its `family` names the
attribute that it changes, and concepts of different families count as separable.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from taskvec.errors import TaskvecError, unknown
from taskvec.storage import StrPath
from taskvec.tasks.builtin import catalogue
from taskvec.tasks.task import Task

DATA = Path(__file__).parent / "concept_data"

_MODEL_WRITTEN = ("male-female", "word-french", "word-spanish", "word-german")
CONCEPTS = {
    "present-past": "verb form",
    "present-gerund": "verb form",
    "present-third-person": "verb form",
    "singular-plural": "number",
    "adjective-comparative": "degree",
    "adjective-superlative": "degree",
    "adjective-adverb": "part of speech",
    "verb-agent": "part of speech",
    "adjective-negated": "negation",
    "capitalize": "case",
    "uppercase": "case",
    "male-female": "gender",
    "country-capital": "place",
    "word-french": "language",
    "word-spanish": "language",
    "word-german": "language",
}
OPPOSITES = (("joy", "sadness"), ("large", "small"), ("praise", "blame"))
MAX_CATEGORIES = 2000


def load_concept(concept: StrPath | Task) -> Task:
    """A built-in concept or task by name, or any file that `Task.load` reads."""
    if not isinstance(concept, str) or (concept not in CONCEPTS and not _is_bare_name(concept)):
        return Task.load(concept)
    if concept in catalogue():
        about = {**catalogue()[concept], "family": CONCEPTS.get(concept, "")}
        return Task(Task.load(concept).pairs, concept, **about)
    if concept not in CONCEPTS:
        raise unknown("concept", concept, CONCEPTS)
    written = concept in _MODEL_WRITTEN
    return Task(
        Task.load(DATA / f"{concept}.json").pairs,
        concept,
        family=CONCEPTS[concept],
        source="model-written" if written else "WordNet 3.0",
        licence="MIT" if written else "WordNet 3.0",
    )


def _is_bare_name(name: str) -> bool:
    return "." not in name and os.sep not in name


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Hierarchy:
    """Categories with their members. A member that is itself a category is a subcategory.

        Hierarchy({"animal": ["mammal", "bird", "worm"], "mammal": ["dog"], "bird": ["owl"]})

    `members` holds each category's words, its subcategories' among them.
    """

    name: str
    members: dict[str, tuple[str, ...]]
    parents: dict[str, str]

    def __init__(self, categories: Mapping[str, Iterable[str]], name: str = "hierarchy") -> None:
        listed = dict(sorted(Task(categories).pairs))
        if len(listed) > MAX_CATEGORIES:
            raise TaskvecError(
                f"{len(listed):,} categories are past the limit of {MAX_CATEGORIES:,}. "
                "The category goes first, and its members second."
            )
        parents: dict[str, str] = {}
        for category, held in listed.items():
            for member in held:
                is_subcategory = member in listed and member != category
                if is_subcategory and parents.setdefault(member, category) != category:
                    raise TaskvecError(
                        f"The category '{member}' is under both '{parents[member]}' and "
                        f"'{category}'. Keep it only under the nearer one."
                    )
        words: dict[str, set[str]] = {category: set() for category in listed}
        for category, held in listed.items():
            own = {member for member in held if member not in listed or member == category}
            for holder in _lineage(category, parents):
                words[holder] |= own
        members = {category: tuple(sorted(held)) for category, held in words.items()}
        vars(self).update(name=name, members=members, parents=parents)

    @classmethod
    def load(
        cls,
        hierarchy: "StrPath | Hierarchy" = "wordnet",
        category_column: str | None = None,
        member_column: str | None = None,
    ) -> "Hierarchy":
        """The built-in `wordnet`, a JSON map from category to members, or a table of such rows."""
        if isinstance(hierarchy, Hierarchy):
            return hierarchy
        if isinstance(hierarchy, str) and _is_bare_name(hierarchy):
            if hierarchy not in ("wordnet", "opposites"):
                raise unknown("hierarchy", hierarchy, ["wordnet"])
            hierarchy = DATA / f"{hierarchy}.json"
        table = Task.load(hierarchy, category_column, member_column)
        return cls(dict(table.pairs), table.name)

    def __repr__(self) -> str:
        words = len(set().union(*self.members.values()))
        return f"Hierarchy({self.name!r}, {len(self.members):,} categories, {words:,} words)"


def _lineage(category: str, parents: Mapping[str, str]) -> dict[str, None]:
    lineage = {category: None}
    while category in parents:
        category = parents[category]
        if category in lineage:
            raise TaskvecError(f"The category '{category}' is its own ancestor. Break the circle.")
        lineage[category] = None
    return lineage
