"""What `import retinakit` offers, and what describes it."""

import ast
import subprocess
import sys
import tomllib

import yaml

import retinakit
from tests.docs.api_reference import EXPORTED, PAGE, definition, reference
from tests.docs.manual import ROOT


def test_the_reference_is_current():
    assert PAGE.read_text("utf-8") == reference(), "run: python -m tests.docs.api_reference"


def test_every_exported_name_has_a_docstring():
    assert [name for name in EXPORTED if not ast.get_docstring(definition(name))] == []


def test_a_star_import_needs_no_pytorch():
    program = "import sys; from retinakit import *; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_citation_and_the_package_have_one_version():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert citation["version"] == project["version"] == retinakit.__version__
    assert [paper["year"] for paper in citation["references"]] == [2021, 2023, 2026]
