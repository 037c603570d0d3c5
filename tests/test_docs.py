"""The manual's examples: all are checked, and those that need only MetaWorld are run."""

import re
import shlex
import shutil

import pytest
import typer
from ruamel.yaml import YAML

from cells import write_study
from helpers import REPOSITORY, command
from praxis_eval import cli as evaluator
from praxis_vla import cli as lab
from praxis_vla.study.plan import read_plan

PAGES = [*REPOSITORY.glob("*.md"), *sorted(REPOSITORY.glob("docs/**/*.md"))]
APPS = {"praxis-eval": evaluator.app, "praxis-vla": lab.app}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    split = (shlex.split(line.removeprefix(".venv/bin/"), comments=True) for line in lines)
    words = (each[: each.index(">")] if ">" in each else each for each in split)
    return [each for each in words if each and each[0] in APPS]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_commands_and_study_files_are_valid(page, tmp_path):
    for target in re.findall(r"]\((?!https:)([^)]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        linked = page.parent / (name or page.name)
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], target
    for program, name, *arguments in commands(page):
        typer.main.get_command(APPS[program]).commands[name].make_context(name, arguments)
    (demos := tmp_path / "demos").mkdir()
    for text in blocks(page, "yaml"):
        (file := tmp_path / "study.yaml").write_text(text)
        if "cell" not in (given := YAML(typ="safe").load(text)):  # It is one section of a study.
            write_study(file, demos, cell={"objective": "ki"}, **given)
        assert read_plan(file).points


@pytest.mark.sims
def test_the_examples_run(tmp_path):
    docs = REPOSITORY / "docs"

    def run(*words):
        return command(*words, cwd=tmp_path)

    shutil.copy(REPOSITORY / "studies/quickstart.yaml", tmp_path)
    run("praxis-vla", "run", "quickstart.yaml", "--out", "runs/quickstart", "--smoke")
    for page in ("benchmarks.md", "diagnostics.md"):
        for words in commands(docs / page):
            if "--labels" in words:
                header, *rows = (sheet := tmp_path / "sheet.csv").read_text("utf-8").splitlines()
                kinds = ("memorized", "reactive", "predictive")
                filled = [row.replace(",,", f",{kinds[i % 3]},", 1) for i, row in enumerate(rows)]
                sheet.write_text("\n".join([header, *filled]), "utf-8")
            run(*words)
    assert "better" in run("praxis-eval", "compare", "runs/random", "runs/expert")
    (policy,), (cell,) = (blocks(docs / page, "python") for page in ("benchmarks.md", "cells.md"))
    assert "'episodes': 2" in run("python", "-c", policy)
    assert run("python", "-c", cell + "print(policy.model.cell.codec.stop_after)") == "2\n"
