"""The example notebook, in a real kernel, and so inside a running event loop."""

import json
import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tests.support.command import rescind

NOTEBOOK = Path(__file__).parents[3] / "examples" / "notebook.ipynb"


def test_the_example_notebook_runs(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    redrawn = []

    class Watched(NotebookClient):
        def process_message(self, message, *arguments):
            if message["msg_type"] == "update_display_data":
                redrawn.append(message["content"]["data"]["text/plain"])
            return super().process_message(message, *arguments)

    notebook = nbformat.read(NOTEBOOK, as_version=4)
    Watched(notebook, timeout=170, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [one for cell in notebook.cells for one in cell.get("outputs", ())]
    printed = "".join(one.get("text", "") for one in outputs)
    shown = "".join(one.get("data", {}).get("text/html", "") for one in outputs[1:])
    assert float(re.search(r"AUROC ([\d.]+) ±", printed)[1]) > 0.75
    assert re.findall(r"Guarantee: (\w+)", printed) == ["certified", "exact"]
    assert any(re.fullmatch("training █+░+ [1-7]/8", line) for line in redrawn)
    assert all(text in shown for text in ("noise multiplier", "<img", "Erasure of", "in refresh 1"))
    assert "P-21042" not in printed + shown

    (folder,) = tmp_path.glob("run-*")
    assert json.loads(rescind("verify", folder / "audit", "--json").stdout)["open_requests"] == 0
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert [path for path in files if b"P-21042" in path.read_bytes()] == []
    assert not (folder / ".frames").exists()
