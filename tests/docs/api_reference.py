"""Writes docs/api.md from the source: `python -m tests.docs.api_reference`."""

import ast
import inspect
import re
import textwrap
from itertools import pairwise

import retinakit
from tests.docs.manual import ROOT

PAGE = ROOT / "docs" / "api.md"
EXPORTED = dir(retinakit)
HEAD = """\
# Python reference

Every name here is imported from `retinakit`, as is `__version__`. Each command's function takes
the command's options, which the [other pages](../README.md#documentation) describe. Two notebooks
show [screening](../examples/screening.ipynb) and [training](../examples/training.ipynb).
`python -m tests.docs.api_reference` writes this page from the docstrings.
"""


def reference():
    nodes = [definition(name) for name in EXPORTED]
    functions = [function_entry(node) for node in nodes if isinstance(node, ast.FunctionDef)]
    classes = [class_entry(node) for node in nodes if isinstance(node, ast.ClassDef)]
    return "\n".join([HEAD, "## Functions\n", *functions, "## Classes\n", *classes])


def definition(name):
    (node,) = ast.parse(inspect.getsource(getattr(retinakit, name))).body
    return node


def signature(node):
    arguments = ast.unparse(node.args).removeprefix("self").removeprefix("cls").removeprefix(", ")
    returns = ast.unparse(node.returns).replace("'", "")
    return f"({arguments.replace('=', ' = ')}) -> {returns}"


def function_entry(node):
    # Wrapped between the arguments only.
    words = re.sub(r",\0(?=\*|\w+:)", ", ", (node.name + signature(node)).replace(" ", "\0"))
    lines = textwrap.fill(words, 100, subsequent_indent="    ", break_on_hyphens=False)
    code = lines.replace("\0", " ")
    return f"### {node.name}\n\n```py\n{code}\n```\n\n{ast.get_docstring(node)}\n"


def class_entry(node):
    members = "".join(f"- `{name}`{text and ': '}{text}\n" for name, text in members_of(node))
    bases = [base.id for base in node.bases if getattr(base, "id", "") in EXPORTED]
    kinds = "".join(f" It is also [{base}](#{base.lower()})." for base in bases)
    return f"### {node.name}\n\n{ast.get_docstring(node)}{kinds}\n" + (members and f"\n{members}")


def members_of(node):
    """Each public field, value, property and method, with its docstring on one line."""
    for member, following in pairwise([*node.body, None]):
        if isinstance(member, ast.FunctionDef):
            text, name = ast.get_docstring(member), member.name.replace("__init__", node.name)
            if any("property" in ast.unparse(each) for each in member.decorator_list):
                name += f": {ast.unparse(member.returns)}"
            else:
                name += signature(member).removesuffix(" -> None")
        elif isinstance(member, ast.AnnAssign):
            text, name = said(following), f"{member.target.id}: {ast.unparse(member.annotation)}"
        elif isinstance(member, ast.Assign):
            text, name = said(following), ast.unparse(member)
        else:
            continue
        if not name.startswith("_"):
            yield re.sub(r": '(.*)'$", r": \1", name), " ".join((text or "").split())


def said(statement):
    return statement.value.value if isinstance(statement, ast.Expr) else ""


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
