"""Every `retinakit` command and Python example in the manual's fenced blocks is run.

A page is followed from top to bottom, in a copy of the reader's folder.
"""

import io
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from retinakit.cli import app
from tests.docs.manual import PAGES, each, fenced_blocks
from tests.service.support import PASSWORD

# A command that matches is only parsed by the command line, and a Python block only compiled.
ONLY_PARSED = {
    "needs GPUs": r"^accelerate launch ",
    "runs until it is stopped": r"retinakit[ .]serve\b",
    "names another machine": r"--(host|address|scheduler) |scheduler=",
    "needs public data sets": r"--recipe (bundled|measuring)",
    "needs masks": r"\bmasks\.csv",
}
COMMAND = re.compile(r"(?<![\w/.'-])retinakit [^)#|&\n]+")


def commands(script):
    """Each line that calls retinakit, with the arguments of that call."""
    lines = script.replace("\\\n", " ").splitlines()
    found = [(line, COMMAND.search(line.partition("#")[0])) for line in lines]
    return [(line, shlex.split(call[0])[1:]) for line, call in found if call]


def runs_here(example):
    return not any(re.search(pattern, example) for pattern in ONLY_PARSED.values())


def has_examples(page):
    return any(language == "python" or commands(text) for language, text in fenced_blocks(page))


def parse(arguments):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        name, *arguments = arguments
        command = command.commands[name]
    command.make_context(name, arguments)


def clear_output(arguments):
    """Pages give alternatives that write to one folder."""
    if "--out" in arguments and (out := Path(arguments[arguments.index("--out") + 1])).is_dir():
        shutil.rmtree(out)


def save_settings(blocks):
    """A page's first TOML block is any TOML file that its commands name."""
    settings = [text for language, text in blocks if language == "toml"]
    for _, text in blocks:
        for _, arguments in commands(text):
            for name in (word for word in arguments if word.endswith(".toml")):
                Path(name).write_text(settings[0], "utf-8")


@each([page for page in PAGES if has_examples(page)])
def test_the_examples_run(page, readers_folder, cli, monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(readers_folder, tmp_path / "reader"))
    blocks, printed_values, python_names = fenced_blocks(page), {}, {}
    save_settings(blocks)
    for language, text in blocks:
        if language == "python":
            program = compile(text, page.name, "exec")
            if runs_here(text):
                exec(program, python_names)
            continue
        for line, arguments in commands(text):
            if not runs_here(line):
                parse(arguments)
                continue
            clear_output(arguments)
            monkeypatch.setattr("sys.stdin", io.StringIO(PASSWORD))
            code, printed = cli(*(printed_values.get(word, word) for word in arguments))
            assert code == 0, f"{line}\n{printed}"
            if placeholder := re.search(r"# prints (\w+)", line):
                printed_values[placeholder[1]] = printed.strip()


def test_calls_are_found_however_they_are_written():
    script = (
        'T=$(retinakit admin token --site "A b")\n'
        "launch --all \\\n  retinakit train x  # or retinakit embed\n"
        "cp x src/retinakit y\n"
    )
    assert [arguments for _, arguments in commands(script)] == [
        ["admin", "token", "--site", "A b"],
        ["train", "x"],
    ]


@pytest.mark.parametrize(
    ("wrong", "fault"),
    [("--data d --prot 1", "No such option"), ("--data d --port x", "integer"), ("", "Missing")],
)
def test_parsing_alone_notices_a_wrong_option(wrong, fault):
    with pytest.raises(Exception, match=fault):
        parse(["serve", *wrong.split()])
