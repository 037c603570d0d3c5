"""Which Python runs a simulator: this one, or one that `setup` built around the driver's pins."""

import inspect
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path

from filelock import FileLock
from packaging.requirements import Requirement

from praxis_contracts.errors import PraxisError
from praxis_contracts.fingerprints import fingerprint
from praxis_eval.benchmark import Benchmark
from praxis_eval.checkouts import home
from praxis_eval.drivers import Driver

_WORKER_NEEDS = ("numpy", "msgpack>=1.0", "pyzmq>=25", "pydantic>=2.7", "packaging")
_THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


@dataclass(frozen=True)
class Runtime:
    python: Path
    isolated: bool

    def search_path(self, driver: Driver, scratch: Path) -> str:
        """The worker's PYTHONPATH. An isolated runtime sees our code and nothing else of ours."""
        if not self.isolated:
            return os.pathsep.join([*filter(None, sys.path), str(Path.cwd())])
        code = scratch / "code"
        code.mkdir(exist_ok=True)
        for name in {"praxis_contracts", "praxis_eval", type(driver).__module__.split(".")[0]}:
            source = Path(inspect.getfile(import_module(name)))
            source = source.parent if source.name == "__init__.py" else source
            if not (code / source.name).exists():
                (code / source.name).symlink_to(source)
        return str(code)


def unmet(driver: Driver) -> list[str]:
    """The driver's pins that this environment does not meet."""
    problems = []
    if driver.python not in (None, _THIS_PYTHON):
        problems.append(f"Python {driver.python} (this is {_THIS_PYTHON})")
    for requirement in map(Requirement, driver.requirements):
        try:
            found = metadata.version(requirement.name)
        except metadata.PackageNotFoundError:
            problems.append(f"{requirement} (not installed)")
            continue
        if not requirement.specifier.contains(found, prereleases=True):
            problems.append(f"{requirement} (found {found})")
    return problems


def find_runtime(benchmark: Benchmark) -> Runtime:
    folder = _folder(benchmark)
    if (folder / "ready").exists():
        return Runtime(folder / "bin" / "python", isolated=True)
    if problems := unmet(benchmark.driver):
        raise PraxisError(
            f"{benchmark.name} needs {', '.join(problems)}. Other versions give other scores. "
            f"Run `praxis-eval setup {benchmark.name}` to give it an environment of its own."
        )
    return Runtime(Path(sys.executable), isolated=False)


def build_runtime(benchmark: Benchmark) -> None:
    driver, folder, builds = benchmark.driver, _folder(benchmark), benchmark.driver.builds()
    folder.parent.mkdir(parents=True, exist_ok=True)
    install = ["pip", "install", "--compile-bytecode", "--python", str(folder)]
    with FileLock(f"{folder}.lock"):
        if not ((folder / "ready").exists() and (folder / "bin" / "python").exists()):
            shutil.rmtree(folder, ignore_errors=True)
            _uv(benchmark, "venv", "--no-project", "--python", _python(driver.python), str(folder))
            # A benchmark's exact pins stand even where one of its own dependencies objects.
            exact = "\n".join(pin for pin in driver.requirements if "==" in pin)
            (folder / "pins.txt").write_text(exact, encoding="utf-8")
            pins = "--overrides", f"runtimes/{folder.name}/pins.txt"
            _uv(benchmark, *install, *pins, *driver.requirements, *_WORKER_NEEDS)
            (folder / "ready").touch()
        if builds:
            _uv(benchmark, *install, "setuptools-scm", "wheel")
            _uv(benchmark, *install, "--no-build-isolation", *builds, *driver.requirements)


def _uv(benchmark: Benchmark, *arguments: str) -> None:
    from uv import find_uv_bin

    # Elsewhere than the user's project, whose own uv settings are not about this runtime.
    if subprocess.run([find_uv_bin(), *arguments], cwd=home()).returncode:
        raise PraxisError(
            f"could not build the environment for {benchmark.name}. "
            "Fix what uv reports above, and run the command again."
        )


def _python(version: str | None) -> str:
    if version in (None, _THIS_PYTHON):
        return sys.executable
    # uv finds or downloads a Python by its version, but does not look among pyenv's.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return str(max(pyenv.glob(f"versions/{version}.*/bin/python"), default=version))


def _folder(benchmark: Benchmark) -> Path:
    driver = benchmark.driver
    pins = fingerprint([driver.python, sorted(driver.requirements), _WORKER_NEEDS])
    return home() / "runtimes" / f"{benchmark.name.partition(':')[0]}-{pins}"
