"""LIBERO-Plus: 10,030 perturbed LIBERO tasks of one trial each, in seven categories."""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal

from praxis_contracts import PraxisError
from praxis_eval.checkouts import Checkout, download_archive
from praxis_eval.drivers import Protocol, Simulator
from praxis_eval.drivers.libero import (
    LiberoDriver,
    LiberoSettings,
    configure,
    read_starts,
    wording,
)
from praxis_eval.drivers.mujoco_cameras import renderer

_PERTURBATION = re.compile(
    r"((_language_\d+)?_view_.*|_(table|tb|light|add)_\d+|(_moved)?_level\d+_sample\d+)$"
)
_NEW_LAYOUT = re.compile(r"_(add_\d+|level\d+_sample\d+)$")


class LiberoPlusSettings(LiberoSettings):
    instructions: Literal["clean", "upstream"] = "clean"
    """Upstream's end in the file's suffix, as in "… on the plate view 0 0 100 2 6 initstate 0"."""


class LiberoPlusDriver(LiberoDriver):
    settings_type = LiberoPlusSettings
    settings: LiberoPlusSettings
    protocols: ClassVar = {
        "standard": Protocol(),
        "upstream": Protocol(settings={"instructions": "upstream"}),
    }
    python = "3.10"  # It also installs as `libero`, so it never shares the main environment.
    requirements = (
        *("robosuite==1.4.0", "mujoco==3.3.0", "bddl==1.0.1", "numpy==1.26.4", "gym==0.25.2"),
        *("easydict", "future", "h5py", "matplotlib", "scikit-image", "termcolor", "wand"),
        *("gymnasium", "huggingface-hub", "pyyaml"),
    )
    checkout: ClassVar[Checkout] = Checkout(
        "libero-plus",
        "https://github.com/sylvestf/LIBERO-plus",
        "4976dc30028e805ff8094b55501d532c48fec182",
        ("libero/libero/envs", "libero/libero/benchmark"),
    )
    episodes = 1

    @functools.cached_property
    def _package(self) -> Path:
        return self.checkout.root() / "libero" / "libero"

    @functools.cached_property
    def _listed(self) -> dict[str, dict[str, str]]:
        suites = json.loads((self._package / "benchmark/task_classification.json").read_bytes())
        return {f"{s}/{i}": entry for s, tasks in suites.items() for i, entry in enumerate(tasks)}

    def tasks(self) -> Mapping[str, str | None]:
        return {task: e["category"].lower().replace(" ", "_") for task, e in self._listed.items()}

    def default_tasks(self) -> Sequence[str]:
        return list(self._listed)

    def starts(self, task: str) -> int:
        return 1 if _NEW_LAYOUT.search(self._listed[task]["name"]) else 50

    def instruction(self, task: str) -> str:
        name = self._listed[task]["name"]
        if "_language_" in name:
            problem = self._problem(task).with_name(f"{name.partition('_view_')[0]}.bddl")
            text = problem.read_text(encoding="utf-8").partition("(:language")[2]
            return " ".join(text.partition(")")[0].lower().split())
        suffixed = self.settings.instructions == "upstream"
        return wording(name if suffixed else _PERTURBATION.sub("", name))

    def _problem(self, task: str) -> Path:
        suite, name = task.partition("/")[0], self._listed[task]["name"]
        return self._package / "bddl_files" / suite / f"{name}.bddl"

    def start_file(self, task: str) -> Path:
        suite, name = task.partition("/")[0], self._listed[task]["name"]
        if _NEW_LAYOUT.search(name):
            return self._package / "init_files/libero_newobj" / suite / f"{name}.pruned_init"
        return self._package / "init_files" / suite / f"{_PERTURBATION.sub('', name)}.pruned_init"

    def inspect(self) -> Mapping[str, str]:
        if not (self._package / "assets" / "scenes").is_dir():
            raise PraxisError(
                f"{self._package / 'assets'} lacks the scenes. Run `praxis-eval setup libero-plus` "
                "to download them (6.4 GB)."
            )
        try:
            import wand.api  # noqa: F401
        except ImportError as error:
            raise PraxisError(
                "LIBERO-Plus needs ImageMagick: `sudo apt-get install libmagickwand-dev`."
            ) from error
        return {"renderer": renderer()}

    def require(self, task: str) -> None:
        own = re.search(r"_(table|tb|light|add)_\d+$", self._listed[task]["name"])
        if own and not (self._package / "assets" / "new_objects").is_dir():
            raise PraxisError(
                f"{task} needs more than LIBERO's own assets. Run `praxis-eval setup libero-plus` "
                "to download them (6.4 GB)."
            )

    def download(self) -> None:
        if ((assets := self._package / "assets") / "new_objects").exists():
            return
        # A link may lead to LIBERO's own folder.
        download_archive("Sylvest/LIBERO-plus", "assets.zip", "**/assets", assets, follow=False)

    def open(self, task: str) -> Simulator:
        self.checkout.activate()
        configure(self._package / "assets")
        from praxis_eval.drivers.libero_plus_simulator import LiberoPlusSimulator

        starts = read_starts(self.start_file(task)).reshape(self.starts(task), -1)
        size = self.settings.image_size
        return LiberoPlusSimulator(self._problem(task), starts, self.instruction(task), size)
