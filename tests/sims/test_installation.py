"""Outside the checkout, in new environments, with the commands that the README gives."""

import itertools
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from helpers import REPOSITORY
from praxis_eval.runtimes import _python

UV = find_uv_bin()
FOLDERS = {"praxis-contracts": "shared-contracts", "praxis-eval": "praxis-eval"}
FOLDERS |= {"praxis-vla": "praxis-vla"}


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    subprocess.run(["make", "-s", "dist", f"DIST={folder}"], cwd=REPOSITORY, check=True)
    return folder


def environment(folder, python, *options):
    clean = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    clean |= {"VIRTUAL_ENV": str(folder / "venv"), "PATH": f"{folder}/venv/bin:{clean['PATH']}"}
    clean["PRAXIS_HOME"] = str(folder / "home")

    def run(*command, cwd=folder):
        done = subprocess.run(
            list(map(str, command)), cwd=cwd, env=clean, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
        return done.stdout

    run(UV, "venv", "--python", python, *options, "venv")
    return run


@pytest.mark.parametrize(
    ("tool", "source"),
    [
        pytest.param(
            *route, marks=pytest.mark.sims if route == ("uv", "wheels") else pytest.mark.slow
        )
        for route in itertools.product(("uv", "pip"), ("wheels", "git"))
    ],
)
def test_an_installation_runs_the_quickstart(wheels, tmp_path, tool, source):
    run = environment(tmp_path, sys.executable, *["--seed"] * (tool == "pip"))
    wanted = ["--find-links", wheels, "praxis-vla==0.1.0+lab", "praxis-eval[metaworld]==0.1.0+lab"]
    if source == "git":
        wanted = [
            f"{name}{'[metaworld]' * (name == 'praxis-eval')} @ "
            f"git+{REPOSITORY.as_uri()}#subdirectory={folder}"
            for name, folder in FOLDERS.items()
        ]
    run(*([UV, "pip", "install"] if tool == "uv" else ["pip", "install", "--no-compile"]), *wanted)
    (tmp_path / "study.yaml").write_text(run("praxis-vla", "example"))
    assert (tmp_path / "study.yaml").read_text() == (
        REPOSITORY / "studies/quickstart.yaml"
    ).read_text()
    run("praxis-eval", "setup", "metaworld")
    assert "Report: " in run("praxis-vla", "run", "study.yaml", "--out", "out", "--smoke")


@pytest.mark.sims
def test_the_wheels_are_typed(wheels):
    for name in (name.replace("-", "_") for name in FOLDERS):
        assert f"{name}/py.typed" in zipfile.ZipFile(next(wheels.glob(f"{name}-*.whl"))).namelist()


EXPERT = "praxis-eval", "run", "metaworld", "--policy=expert", "--tasks=reach-v3", "--episodes=1"


@pytest.mark.sims
def test_metaworld_runs_without_torch_or_setup_where_its_pins_have_builds(wheels, tmp_path):
    run = environment(tmp_path, _python("3.13"))
    run(UV, "pip", "install", "--find-links", wheels, "praxis-eval[metaworld]==0.1.0+lab")
    assert "torch" not in run(UV, "pip", "list")
    assert "1/1" in run(*EXPERT)


@pytest.mark.parametrize(
    "tests",
    [
        pytest.param(["contracts/test_wire.py", "eval/test_engine.py"], marks=pytest.mark.sims),
        pytest.param(["contracts", "eval"], marks=pytest.mark.slow),
    ],
)
def test_the_evaluator_runs_on_python_310_with_numpy_1_and_no_torch(wheels, tmp_path, tests):
    run = environment(tmp_path, _python("3.10"))
    wanted = ["praxis-eval[metaworld]==0.1.0+lab", "numpy<2", "pytest", "hypothesis", "psutil"]
    run(UV, "pip", "install", "--find-links", wheels, *wanted)
    assert "torch" not in run(UV, "pip", "list")
    run("praxis-eval", "setup", "metaworld")
    assert "1/1" in run(*EXPERT)
    able = "not lerobots_sentences"  # LeRobot does not install on this Python.
    options = (
        "-q",
        "-m",
        "not (sims or slow)",
        "-k",
        able,
        "-p",
        "no:cacheprovider",
        f"--basetemp={tmp_path}/t",
    )
    run("pytest", *options, *(Path("tests", name) for name in tests), cwd=REPOSITORY)
