"""Rebuild taskvec/tasks/concept_data. From the repository's root:

apt-get install wordnet-base
python -m scripts.builtin_concepts /usr/share/wordnet
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

from scripts.builtin_tasks.wordnet import WordNet, is_plain
from taskvec.tasks import Task
from taskvec.tasks.concepts import DATA

SMALLEST, LARGEST = 50, 1000
# A subcategory that holds most of its parent is the same category under another name.
LARGEST_SHARE = 0.7

# The lists below are model-written.
NOT_AGENTS = {"clangor", "counter", "error", "liver", "merger", "prayer", "sewer"}
GENDER = """
    man woman, men women, boy girl, boys girls, father mother, fathers mothers, son daughter,
    sons daughters, brother sister, brothers sisters, husband wife, husbands wives, uncle aunt,
    nephew niece, king queen, kings queens, prince princess, actor actress, waiter waitress,
    hero heroine, god goddess, lord lady, gentlemen ladies, dad mom, daddy mommy, he she,
    himself herself, his her, male female, males females, grandfather grandmother,
    grandson granddaughter, grandpa grandma, boyfriend girlfriend, groom bride, monk nun,
    spokesman spokeswoman, wizard witch, emperor empress, masculine feminine, paternal maternal,
    bull cow, rooster hen, host hostess, duke duchess, master mistress, lad lass
"""
TRANSLATIONS = """
    water eau agua Wasser, house maison casa Haus, dog chien perro Hund, cat chat gato Katze,
    book livre libro Buch, world monde mundo Welt, day jour día Tag, night nuit noche Nacht,
    life vie vida Leben, time temps tiempo Zeit, city ville ciudad Stadt, country pays país Land,
    work travail trabajo Arbeit, year année año Jahr, month mois mes Monat, hour heure hora Stunde,
    week semaine semana Woche, head tête cabeza Kopf, heart cœur corazón Herz, sea mer mar Meer,
    earth terre tierra Erde, war guerre guerra Krieg, death mort muerte Tod, game jeu juego Spiel,
    friend ami amigo Freund, child enfant niño Kind, school école escuela Schule,
    street rue calle Straße, door porte puerta Tür, word mot palabra Wort, fire feu fuego Feuer,
    light lumière luz Licht, money argent dinero Geld, body corps cuerpo Körper,
    voice voix voz Stimme, with avec con mit, without sans sin ohne, but mais pero aber,
    very très muy sehr, always toujours siempre immer, never jamais nunca nie, two deux dos zwei,
    three trois tres drei, new nouveau nuevo neu, good bon bueno gut, here ici aquí hier,
    after après después nach, also aussi también auch, nothing rien nada nichts,
    against contre contra gegen, when quand cuando wann, between entre entre zwischen
"""
OPPOSITES = {
    "joy": """happy glad joyful cheerful delighted pleased merry jolly thrilled ecstatic joy bliss
        delight happiness pleasure cheer laughter laugh smile smiling rejoice celebrate excited
        upbeat festive sunny content satisfied enjoy enjoyment fun amused playful grateful hopeful
        euphoria glee grin""",
    "sadness": """sad unhappy miserable gloomy depressed sorrow grief misery despair sadness mourn
        mourning weep weeping tears cry crying melancholy bleak dismal tragic lonely loneliness
        anguish woe lament regret sob hopeless depression gloom grieving devastated distressed
        disappointed upset heartbreaking""",
    "large": """large big huge enormous giant gigantic massive vast immense colossal mammoth bulky
        hefty towering tremendous monumental extensive expansive spacious broad wide tall grand
        oversized sprawling substantial sizable whopping monstrous mighty bigger larger largest
        biggest ample""",
    "small": """small little tiny minute miniature mini micro microscopic slight slim slender
        narrow thin short compact meager modest minor minimal dwarf wee scant sparse negligible
        petty trivial cramped shallow marginal smaller smallest shorter nano tad skinny""",
    "praise": """praise praised applaud applause commend compliment admire admiration acclaim honor
        hail hailed salute endorse approve approval thank congratulate tribute esteem respect
        appreciate recommend reward lauded touted revered cherish adore bless flattering ovation
        credit acclaimed congratulations""",
    "blame": """blame blamed accuse accusation condemn condemnation criticize criticism denounce
        rebuke insult scorn mock ridicule slander smear attack complain complaint fault indict
        punish curse despise contempt disdain disapprove slam slammed blasted critique censor
        shame vilify reproach denounced""",
}


def hierarchy(wordnet: WordNet) -> Task:
    """Each common noun under the narrowest large category of its commonest sense."""
    lineages = {}
    for word in wordnet.common("noun"):
        sense = wordnet.senses[word, "noun"][0]
        # WordNet marks slurs, slang and trade names with a usage pointer.
        if not any(pointer.symbol == ";u" for pointer in sense.pointers):
            lineages[word] = _lineage(wordnet, word)
    sizes = Counter(category for lineage in lineages.values() for category in lineage)
    members = defaultdict(set)
    for word, lineage in lineages.items():
        kept: list[str] = []
        for category in lineage:
            largest = LARGEST_SHARE * sizes[kept[-1]] if kept else LARGEST
            if SMALLEST <= sizes[category] <= largest:
                kept.append(category)
        for holder, held in zip(kept, [*kept[1:], word], strict=False):
            members[holder].add(held)
    return Task({category: sorted(held) for category, held in sorted(members.items())})


def _lineage(wordnet: WordNet, word: str) -> list[str]:
    """The names of the word's ancestors, widest first, in the usual form `animal.n.01`."""
    sense, names = wordnet.senses[word, "noun"][0], []
    while above := [pointer.synset for pointer in sense.pointers if pointer.symbol == "@"]:
        sense = wordnet.synsets[above[0]]
        head = sense.words[0].lower()
        names.append(f"{head}.n.{wordnet.senses[head, 'noun'].index(sense) + 1:02}")
    return names[::-1]


def _linked(wordnet: WordNet, part: str, symbol: str, spellings: list[str]) -> Task:
    """Common words, each with the word that WordNet links it to and that is spelled that way."""
    pairs = {
        word: other
        for word in sorted(wordnet.common(part, fewest=3))
        for other in wordnet.linked(word, wordnet.senses[word, part][0], symbol)
        if is_plain(other) and wordnet.count(other) and other not in NOT_AGENTS
        if other in [spelling.format(word, word.removesuffix("e")) for spelling in spellings]
    }
    return Task(pairs)


def main(wordnet_folder: str) -> None:
    wordnet = WordNet(Path(wordnet_folder))
    rows = [row.split() for row in TRANSLATIONS.split(",")]
    files = {
        "wordnet": hierarchy(wordnet),
        "opposites": Task({name: words.split() for name, words in OPPOSITES.items()}),
        "verb-agent": _linked(wordnet, "verb", "+", ["{1}er", "{1}or"]),
        "adjective-negated": _linked(wordnet, "adj", "!", ["un{0}", "in{0}", "im{0}"]),
        "male-female": Task(pair.split() for pair in GENDER.split(",")),
    }
    for column, language in enumerate(("french", "spanish", "german"), 1):
        files[f"word-{language}"] = Task((row[0], row[column]) for row in rows)
    for name, task in files.items():
        task.save(DATA / f"{name}.json", overwrite=True)
        print(name, task)


if __name__ == "__main__":
    main(*sys.argv[1:])
