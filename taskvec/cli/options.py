"""The arguments that several commands share, and how each command ends."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from taskvec.storage import result_folder

if TYPE_CHECKING:
    from taskvec.results import Result
    from taskvec.tasks import Template

ModelName = Annotated[str, Argument(metavar="MODEL", help="A Hugging Face name or a folder.")]
Seed = Annotated[int, Option(help="Decides the splits and every random draw.")]
Shots = Annotated[int, Option(help="Demonstrations in a prompt.")]
Out = Annotated[Path | None, Option(help="Folder for the result.  [default: a new one in runs/]")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a result already in --out.")]
Pattern = Annotated[
    str | None,
    Option("--template", help=r"One demonstration, as in 'Q: {input}\nA: {output}\n\n'."),
]
Instruction = Annotated[str, Option(help="Text that opens every prompt.", show_default=False)]
Chat = Annotated[bool, Option("--chat", help="Use the model's chat template.")]
InputColumn = Annotated[str | None, Option(help="The task file's column of inputs.")]
OutputColumn = Annotated[str | None, Option(help="The task file's column of answers.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1 or mps.")]
Dtype = Annotated[str, Option(help="float32 or bfloat16.")]
Revision = Annotated[str | None, Option(help="A branch, tag or commit of the model.")]
DeviceMap = Annotated[str | None, Option(help="'auto' spreads a large model over devices.")]
Memory = Annotated[float | None, Option(min=0.001, help="GiB to use beyond the weights.")]
RemoteCode = Annotated[bool, Option("--trust-remote-code", help="Run the model's own code.")]


def template(pattern: str | None, instruction: str = "", chat: bool = False) -> "Template":
    from taskvec.tasks import Template

    return Template(pattern and _unescaped(pattern), instruction=_unescaped(instruction), chat=chat)


def _unescaped(text: str) -> str:
    """A shell passes \\n and \\t on as two characters each."""
    return text.replace("\\n", "\n").replace("\\t", "\t")


def in_bytes(gibibytes: float | None) -> int | None:
    return None if gibibytes is None else int(gibibytes * 2**30)


def destination(out: Path | None, overwrite: bool, *words: str) -> Path:
    """`out`, checked before the work starts, or a folder in runs/ that is not taken."""
    if out is None:
        stem = re.sub(r"[^\w.-]+", "-", "-".join(Path(word).name for word in words))[:100]
        out, number = Path("runs", stem), 1
        while out.exists() and not overwrite:
            number += 1
            out = Path("runs", f"{stem}-{number}")
    return result_folder(out, overwrite=overwrite)


def load_model(name: str, **options: Any) -> Any:
    print(f"Loading {name}", file=sys.stderr)
    from taskvec.engine import load

    return load(name, **options)


def finish(result: "Result", folder: Path, overwrite: bool) -> None:
    result.save(folder, overwrite=overwrite)
    announce(result, folder)


def announce(result: "Result", folder: Path) -> None:
    from taskvec.report.terminal import show

    show(result)
    print(f"\nReport: {folder / 'report.html'}")
