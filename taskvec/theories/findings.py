"""The result of checking claims, whether on a pretrained model or on a toy."""

from collections import Counter
from typing import Any, Literal

import pandas as pd

from taskvec.errors import unknown
from taskvec.results import Block, ModelInfo, Result, Section, Table, Text
from taskvec.theories.claim import Finding


class Findings(Result):
    """Verdicts on one subject. `findings["some-id"]` is one of them."""

    job: Literal["audit", "train"] = "audit"
    subject: str
    model: ModelInfo | None = None
    settings: dict[str, Any]
    claims: list[Finding]

    def __getitem__(self, claim: str) -> Finding:
        by_id = {finding.id: finding for finding in self.claims}
        if claim not in by_id:
            raise unknown("claim", claim, by_id)
        return by_id[claim]

    def select(self, *claims: str) -> "Findings":
        """Only these claims, as a result that shows, plots and saves like the whole."""
        fields = {name: getattr(self, name) for name in Findings.model_fields}
        return Findings(**{**fields, "claims": [self[claim] for claim in claims]})

    @property
    def title(self) -> str:
        return f"The theories' claims on {self.subject}"

    @property
    def table(self) -> pd.DataFrame:
        columns = ["theory", "id", "verdict", "statistic", "interval", "null", "null_interval", "n"]
        rows = [[getattr(finding, column) for column in columns] for finding in self.claims]
        return pd.DataFrame(rows, columns=columns)

    def sections(self) -> list[Section]:
        counts = Counter(finding.verdict for finding in self.claims)
        tally = ", ".join(f"{verdict}: {count}" for verdict, count in counts.most_common())
        words = [f"{tally.capitalize()}."]
        if len(self.claims) == 1:
            [only] = self.claims
            words = [only.sentence, f"Statistic: {only.measures}", f"Null: {only.control}"]
        tables = [
            Table(own.drop(columns="theory"), f"Theory: {theory}.")
            for theory, own in self.table.groupby("theory", sort=False)
        ]
        summary = Section("Verdicts", [*tables, *map(Text, words)])
        return [summary, *map(_section, self.claims)]


def _section(finding: Finding) -> Section:
    blocks: list[Block] = [Text(finding.sentence)]
    if finding.statistic is not None:
        rows = [
            ("statistic", finding.measures, finding.statistic, finding.interval),
            ("null", finding.control, finding.null, finding.null_interval),
        ]
        blocks.append(Table(pd.DataFrame(rows, columns=["", "what", "value", "interval"])))
        blocks.append(Text(f"Rule: {finding.rule}"))
    if finding.note:
        blocks.append(Text(finding.note))
    return Section(f"{finding.id}: {finding.verdict}", [*blocks, *finding.charts])
