"""Do pretrained models bear the theories out? Audits each model, and writes the verdicts down.

python analyses/audit_models.py [configs/audit_models.yaml] [--theory T]...

The audits are a sweep, so finished ones are kept.
"""

import argparse
from pathlib import Path

from pages import markdown, replace_block

import taskvec as tv
from taskvec.configs import Settings, read_config


class Config(Settings):
    models: tuple[str, ...]
    theories: tuple[str, ...]
    seed: int = 0
    out: Path
    page: Path

    def audits(self, theories: list[str] | None = None) -> tv.SweepResult:
        grid = {"models": self.models, "theories": theories or self.theories, "seeds": [self.seed]}
        return tv.sweep(grid, out=self.out)


def with_interval(value: float, interval: tuple[float, float] | None) -> str:
    return f"{value:.3g}" + (f" [{interval[0]:.3g}, {interval[1]:.3g}]" if interval else "")


def verdict_table(by_model: dict[str, tv.Findings]) -> str:
    """A row for each claim and a column for each model."""
    claims = dict.fromkeys(claim.id for findings in by_model.values() for claim in findings.claims)
    rows = {claim: [f"`{claim}`"] + ["not run"] * len(by_model) for claim in claims}
    for column, findings in enumerate(by_model.values(), 1):
        for found in findings.claims:
            lines = [f"**{found.verdict}**"]
            if found.statistic is not None:
                lines.append(with_interval(found.statistic, found.interval))
            if found.null is not None:
                lines.append(f"null {with_interval(found.null, found.null_interval)}")
            rows[found.id][column] = "<br>".join(lines)
    return markdown(["Claim", *by_model], rows.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("config", nargs="?", default="configs/audit_models.yaml")
    parser.add_argument("--theory", action="append", help="run only this theory")
    arguments = parser.parse_args()
    config = read_config(arguments.config, Config)
    sweep = config.audits(arguments.theory)
    for theory in arguments.theory or config.theories:
        by_model = {Path(x).name: sweep.open(model=x, theory=theory) for x in config.models}
        replace_block(config.page, theory, verdict_table(by_model))


if __name__ == "__main__":
    main()
