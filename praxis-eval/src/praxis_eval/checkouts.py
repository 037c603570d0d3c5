"""Benchmarks that run from their makers' repository, which `setup` clones or links."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from praxis_contracts.errors import PraxisError
from praxis_contracts.fingerprints import files_fingerprint


def home() -> Path:
    """Where runtimes, checkouts and accepted seeds are kept. Workers are always told."""
    if given := os.environ.get("PRAXIS_HOME"):
        return Path(given).resolve()
    from platformdirs import user_cache_path

    return user_cache_path("praxis").resolve()


def require_writable_home() -> None:
    with contextlib.suppress(OSError):
        home().mkdir(parents=True, exist_ok=True)
    if not os.access(home(), os.W_OK):
        raise PraxisError(
            f"{home()} cannot be written to. Set PRAXIS_HOME to a folder that can, for `setup` and "
            "for later commands."
        )


def download_archive(
    dataset: str, archive: str, inside: str, to: Path, *, follow: bool = True
) -> None:
    """Add the folder `inside` (a pattern) of a zip file on the Hub to `to`, once it is whole.

    Without `follow`, a link at `to` is then replaced, and what it leads to stays as it is.
    """
    from huggingface_hub import hf_hub_download

    to.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=to.parent) as scratch:
        file = hf_hub_download(dataset, archive, repo_type="dataset", local_dir=scratch)
        shutil.unpack_archive(file, unpacked := Path(scratch, "unpacked"))
        found = min(unpacked.glob(inside), key=lambda path: len(path.parts))
        if to.is_symlink() and not follow:
            to.unlink()
        shutil.copytree(found, to, dirs_exist_ok=True, copy_function=shutil.move)


@dataclass(frozen=True)
class Checkout:
    benchmark: str
    url: str
    revision: str | None
    code: tuple[str, ...]
    """The folders of the checkout that hold what decides an episode."""

    @property
    def _link(self) -> Path:
        return home() / "checkouts" / self.benchmark

    def root(self) -> Path:
        if not self._link.is_dir():
            raise PraxisError(
                f"{self.benchmark} runs from a checkout of {self.url}. Run `praxis-eval setup "
                f"{self.benchmark}` to clone one, with `--source FOLDER` if you have one."
            )
        return self._checked(self._link.resolve())

    def _checked(self, root: Path) -> Path:
        if lacking := [name for name in self.code if not any((root / name).glob("*"))]:
            raise PraxisError(
                f"{root} has no {lacking[0]}, so it is not a whole checkout of {self.url}. Run "
                f"`praxis-eval setup {self.benchmark} --source FOLDER` with one that is."
            )
        return root

    def activate(self, *packages: str) -> Path:
        """Make it importable, and these of its folders too."""
        root = self.root()
        for folder in map(str, (root, *(root / name for name in packages))):
            if folder not in sys.path:
                sys.path.insert(0, folder)
        return root

    def version(self) -> str:
        """A hash of its code, since people edit their checkouts."""
        root = self.root()
        files = [path for name in self.code for path in (root / name).glob("**/*.py")]
        return files_fingerprint(root, files)

    def provide(self, folder: Path | None) -> None:
        self._link.parent.mkdir(parents=True, exist_ok=True)
        if folder is None and self._link.is_dir():
            return
        target = self._checked(folder.expanduser().resolve() if folder else self._clone())
        self._link.unlink(missing_ok=True)
        self._link.symlink_to(target)

    def _clone(self) -> Path:
        clone = self._link.with_name(f"{self.benchmark}-clone")
        steps = [] if clone.exists() else [["clone", "--filter=blob:none", self.url, str(clone)]]
        if self.revision:
            steps.append(["-C", str(clone), "checkout", "--quiet", self.revision])
        steps.append(["-C", str(clone), "submodule", "update", "--init", "--recursive"])
        if not shutil.which("git") or any(subprocess.run(["git", *s]).returncode for s in steps):
            raise PraxisError(
                f"git could not clone {self.url}. Get it another way, and run "
                f"`praxis-eval setup {self.benchmark} --source FOLDER`."
            )
        return clone
