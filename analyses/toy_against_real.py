"""Where do the toys and pretrained models agree about the theories' claims, and where do they part?

python analyses/audit_models.py  # first, for the audits
python analyses/toy_against_real.py [configs/toy_against_real.yaml]

A toy that is already in its folder is kept; delete the folder to train it again.
"""

from pathlib import Path

from toy_study import Study, read_study

import taskvec as tv
from taskvec.storage import RESULT_FILE


class Sides(Study):
    toys: dict[str, Path]  # a built-in toy or a config, and its folder
    audits: list[Path]


study = read_study("configs/toy_against_real.yaml", Sides)
for toy, folder in study.toys.items():
    if not (folder / RESULT_FILE).exists():
        tv.train(toy, out=folder, **study.base)
folders = [*study.toys.values(), *study.audits]
names = [f"{Path(toy).stem} toy" for toy in study.toys] + [x.name for x in study.audits]
comparison = tv.compare(*folders, names=names)
comparison.save(study.out, overwrite=True)
study.save_figure("toy-against-real", comparison.charts[0])

for theory in dict.fromkeys(claim.theory for claim in comparison.shared):
    table = comparison.verdicts(theory).drop(columns="prediction").fillna("")
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    print(f"\n{theory}\n", *(f"| {' | '.join(row)} |" for row in rows), sep="\n")
