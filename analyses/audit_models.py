"""Do pretrained models bear the theories out? Audits each model, and writes the verdicts down.

python analyses/audit_models.py [configs/audit_models.yaml] [--theory T]... [--model M]...

A result that is already in OUT/MODEL/THEORY is kept; delete its folder to measure it again.
"""

import argparse
import re
import time
from pathlib import Path

import taskvec as tv
from taskvec.configs import Settings, read_config
from taskvec.storage import RESULT_FILE, write_whole


class Config(Settings):
    models: tuple[str, ...]
    theories: tuple[str, ...]
    seed: int = 0
    out: Path
    page: Path

    def folder(self, model: str, theory: str) -> Path:
        return self.out / Path(model).name / theory

    def is_done(self, model: str, theory: str) -> bool:
        return (self.folder(model, theory) / RESULT_FILE).exists()


def audit_missing(config: Config, name: str, theories: list[str]) -> None:
    missing = [theory for theory in theories if not config.is_done(name, theory)]
    model = tv.load(name) if missing else None
    for theory in missing:
        start = time.process_time()
        findings = tv.audit(model, theories=[theory], seed=config.seed)
        findings.save(config.folder(name, theory), overwrite=True)
        print(f"{name}, {theory}: {time.process_time() - start:.0f} CPU seconds", flush=True)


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
    table = [["Claim", *by_model], ["---"] * (1 + len(by_model)), *rows.values()]
    return "\n".join(f"| {' | '.join(row)} |" for row in table)


def with_block(page: str, theory: str, table: str) -> str:
    """The page with this theory's marked block replaced, or added under a heading of its own."""
    opening, closing = f"<!-- verdicts: {theory} -->", "<!-- end of verdicts -->"
    block = f"{opening}\n{table}\n{closing}"
    marked = re.compile(f"{re.escape(opening)}.*?{re.escape(closing)}", re.DOTALL)
    page, found = marked.subn(lambda _: block, page)
    return page if found else f"{page.rstrip()}\n\n## Verdicts: {theory}\n\n{block}\n".lstrip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("config", nargs="?", default="configs/audit_models.yaml")
    parser.add_argument("--theory", action="append", help="run only this theory")
    parser.add_argument("--model", action="append", help="run only this model")
    arguments = parser.parse_args()
    config = read_config(arguments.config, Config)
    theories = arguments.theory or list(config.theories)
    for name in arguments.model or config.models:
        audit_missing(config, name, theories)
    page = config.page.read_text(encoding="utf-8") if config.page.exists() else ""
    for theory in theories:
        done = [name for name in config.models if config.is_done(name, theory)]
        by_model = {Path(x).name: tv.Findings.load(config.folder(x, theory)) for x in done}
        page = with_block(page, theory, verdict_table(by_model)) if by_model else page
    write_whole(config.page, page)


if __name__ == "__main__":
    main()
