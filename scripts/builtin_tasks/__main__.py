"""Rebuild taskvec/tasks/data. From the repository's root:

pip install -r scripts/builtin_tasks/requirements.txt
apt-get install wordnet-base
python -m scripts.builtin_tasks /usr/share/wordnet
"""

import json
import sys
from pathlib import Path

from scripts.builtin_tasks import facts, inflections, relations, strings
from scripts.builtin_tasks.wordnet import WordNet
from taskvec.storage import write_whole
from taskvec.tasks import Task
from taskvec.tasks.builtin import DATA


def main(wordnet_folder: str) -> None:
    wordnet = WordNet(Path(wordnet_folder))
    tasks = [
        *inflections.tasks(wordnet),
        *relations.tasks(wordnet),
        *facts.tasks(),
        *strings.tasks(wordnet),
    ]
    catalogue = {}
    for task in tasks:
        Task(sorted(task.pairs)).save(DATA / f"{task.name}.json", overwrite=True)
        about = ("family", "description", "source", "licence")
        catalogue[task.name] = {field: getattr(task, field) for field in about}
        print(task)
    write_whole(DATA / "catalogue.json", json.dumps(catalogue, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
