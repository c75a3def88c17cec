"""The commands on tasks and their vectors."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from taskvec.cli import options as o

_TASK_HELP = "A built-in name, or a CSV, TSV, xlsx, JSON or JSON Lines file."


def probe(
    model: o.ModelName,
    task: Annotated[str, Argument(help=_TASK_HELP)],
    method: Annotated[
        list[str] | None,
        Option(
            help="state, difference, function, ffn, distilled, learned or gated; repeat for "
            "several.  [default: all]"
        ),
    ] = None,
    shots: o.Shots = 10,
    seed: o.Seed = 0,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    template: o.Pattern = None,
    instruction: o.Instruction = "",
    chat: o.Chat = False,
    n_test: Annotated[int, Option(help="The most test pairs to score.")] = 200,
    heads: Annotated[Path | None, Option(help="A saved head ranking for 'function'.")] = None,
    input_column: o.InputColumn = None,
    output_column: o.OutputColumn = None,
    device: o.Device = None,
    dtype: o.Dtype = "float32",
    revision: o.Revision = None,
    device_map: o.DeviceMap = None,
    memory: o.Memory = None,
    trust_remote_code: o.RemoteCode = False,
) -> None:
    """Find where a model keeps a task, and save its vectors and a report."""
    from taskvec.tasks import Task

    pairs = Task.load(task, input_column, output_column)
    pairs.split(seed, shots=shots)
    form = o.template(template, instruction, chat)
    folder = o.destination(out, overwrite, model, pairs.name)

    from taskvec.probing.probe import probe
    from taskvec.vectors.extraction import saved_ranking
    from taskvec.vectors.methods import METHODS, method_names
    from taskvec.vectors.protocol import protocol_of

    protocol = protocol_of(shots=shots, seed=seed, template=form, n_test=n_test)
    ranking = saved_ranking(heads, method_names(method or list(METHODS)))
    loaded = o.load_model(
        model,
        device=device,
        dtype=dtype,
        revision=revision,
        device_map=device_map,
        trust_remote_code=trust_remote_code,
    )
    result = probe(
        loaded, pairs, method, heads=ranking, memory=o.in_bytes(memory), **dict(protocol)
    )
    o.finish(result, folder, overwrite)


def patch(
    vector: Annotated[str, Argument(help="A .safetensors file, or hf://owner/repo/name.")],
    queries: Annotated[list[str], Argument(metavar="QUERY...")],
    model: Annotated[str | None, Option(help="[default: the vector's own]")] = None,
    strength: Annotated[float | None, Option(help="Scale the vector.")] = None,
    every_token: Annotated[
        bool, Option("--every-token", help="Patch generated tokens too.")
    ] = False,
    transfer: Annotated[
        bool, Option("--transfer", help="Allow another model of its shape.")
    ] = False,
    max_tokens: Annotated[int, Option(min=1, help="The longest answer.")] = 8,
    template: o.Pattern = None,
    device: o.Device = None,
    dtype: o.Dtype = "float32",
    revision: o.Revision = None,
    device_map: o.DeviceMap = None,
    trust_remote_code: o.RemoteCode = False,
) -> None:
    """Answer queries without a vector and with it."""
    from taskvec.probing.evaluation import patch
    from taskvec.report.terminal import show_table
    from taskvec.vectors import Vector

    edit = Vector.load(vector)
    edit = edit if strength is None else edit * strength
    edit = edit.changed(every_token=True) if every_token else edit
    form = o.template(template) if template else None
    loaded = o.load_model(
        model or edit.model.name,
        device=device,
        dtype=dtype,
        revision=revision or (None if model else edit.model.revision),
        device_map=device_map,
        trust_remote_code=trust_remote_code,
    )
    answers = patch(loaded, edit, queries, template=form, max_tokens=max_tokens, transfer=transfer)
    show_table(answers, str(edit))


def heads(
    model: o.ModelName,
    tasks: Annotated[list[str], Argument(metavar="TASK...", help=_TASK_HELP)],
    prompts: Annotated[int, Option(help="Shuffled prompts for each task.")] = 25,
    shots: o.Shots = 10,
    seed: o.Seed = 0,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    template: o.Pattern = None,
    instruction: o.Instruction = "",
    chat: o.Chat = False,
    input_column: o.InputColumn = None,
    output_column: o.OutputColumn = None,
    device: o.Device = None,
    dtype: o.Dtype = "float32",
    revision: o.Revision = None,
    device_map: o.DeviceMap = None,
    memory: o.Memory = None,
    trust_remote_code: o.RemoteCode = False,
) -> None:
    """Measure the causal effect of every attention head."""
    from taskvec.tasks import Task

    read = [Task.load(task, input_column, output_column) for task in tasks]
    for task in read:
        task.split(seed, shots=shots)
    form = o.template(template, instruction, chat)
    folder = o.destination(out, overwrite, model, "heads")

    from taskvec.vectors.head_effects import heads
    from taskvec.vectors.protocol import protocol_of

    protocol_of(shots=shots, head_prompts=prompts)
    loaded = o.load_model(
        model,
        device=device,
        dtype=dtype,
        revision=revision,
        device_map=device_map,
        trust_remote_code=trust_remote_code,
    )
    result = heads(
        loaded,
        read,
        prompts=prompts,
        memory=o.in_bytes(memory),
        shots=shots,
        seed=seed,
        template=form,
    )
    o.finish(result, folder, overwrite)


def tasks(
    task: Annotated[str | None, Argument(help=_TASK_HELP)] = None,
    json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    input_column: o.InputColumn = None,
    output_column: o.OutputColumn = None,
) -> None:
    """List the built-in tasks, or show one task as it was read."""
    from taskvec.tasks import Task, builtin_names

    if task is not None:
        read = Task.load(task, input_column, output_column)
        if json:
            print(read.to_json())
            return
    import pandas as pd

    from taskvec.report.terminal import show_table

    if task is not None:
        rows = [(pair.input, " / ".join(pair.outputs)) for pair in read.pairs[:20]]
        about = [f"{read.name}: {len(read)} pairs", read.description, read.source, read.licence]
        about += ["These are the first 20; --json prints them all."] * (len(read) > 20)
        show_table(pd.DataFrame(rows, columns=["input", "output"]), "\n".join(filter(None, about)))
        return
    fields = ["name", "family", "description", "source", "licence"]
    listing = pd.DataFrame(
        {**{name: getattr(each, name) for name in fields}, "pairs": len(each)}
        | {"example": f"{each.pairs[0].input} → {each.pairs[0].output}"}
        for each in map(Task.load, builtin_names())
    )
    if json:
        print(listing.to_json(orient="records", indent=1, force_ascii=False))
    else:
        show_table(listing[["name", "family", "pairs", "example"]], "Built-in tasks")
