"""Run the notebooks top to bottom.

python scripts/run_notebooks.py [--save] [NOTEBOOK...]
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("notebooks", nargs="*", type=Path)
    parser.add_argument("--save", action="store_true", help="keep the new outputs")
    arguments = parser.parse_args()
    os.environ.pop("MPLBACKEND", None)  # Any but the notebook's own would drop the plots.
    for path in arguments.notebooks or sorted(Path("notebooks").glob("*.ipynb")):
        notebook, start = nbformat.read(path, as_version=4), time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            resources = {"metadata": {"path": folder}}
            try:
                NotebookClient(notebook, record_timing=False, resources=resources).execute()
            except CellExecutionError as error:
                # Only GPT-2 itself is sure to download.
                if "Cannot load the model 'openai-community/gpt2-medium'" not in error.evalue:
                    raise
                print(f"{path}: SKIPPED. {error.evalue}")
                continue
        print(f"{path}: {time.perf_counter() - start:.0f} s", flush=True)
        if arguments.save:
            for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
                # Progress bars go to stderr, and so do warnings that name local paths.
                cell.outputs = [out for out in cell.outputs if out.get("name") != "stderr"]
            nbformat.write(notebook, path)


if __name__ == "__main__":
    main()
