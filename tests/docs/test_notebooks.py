"""The example notebooks' cells are run in order, and their results shown as Jupyter would."""

import ast
import json
import shutil

import pytest

from tests.docs.manual import ROOT


def shown_by(cell, names):
    """Run a cell, and give the HTML of the expression that it ends with, if it has any."""
    *statements, last = ast.parse("".join(cell["source"])).body
    if not isinstance(last, ast.Expr):
        statements, last = [*statements, last], None
    exec(compile(ast.Module(statements, []), "cell", "exec"), names)
    value = last and eval(compile(ast.Expression(last.value), "cell", "eval"), names)
    return getattr(value, "_repr_html_", str)()


@pytest.mark.parametrize("name", ["screening", "training"])
def test_the_notebook_runs_and_shows_plots(name, readers_folder, monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(readers_folder, tmp_path / "reader"))
    shutil.copy(ROOT / "examples" / "retina.jpg", ".")
    notebook, names = json.loads((ROOT / "examples" / f"{name}.ipynb").read_bytes()), {}
    shown = [shown_by(cell, names) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert any("ROC curve" in html for html in shown)
