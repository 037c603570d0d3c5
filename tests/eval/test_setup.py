import sys
import zipfile
from types import SimpleNamespace

import pytest

from helpers import command
from praxis_eval.checkouts import download_archive


def offer(archive, monkeypatch):
    """The Hub's client is installed only in the simulators' environments."""
    client = SimpleNamespace(hf_hub_download=lambda *_, **more: archive)
    monkeypatch.setitem(sys.modules, "huggingface_hub", client)


@pytest.mark.parametrize(("inside", "above"), [("objects", ""), ("**/objects", "a/long/way/")])
def test_an_archives_folder_joins_what_is_there(tmp_path, monkeypatch, inside, above):
    with zipfile.ZipFile(archive := tmp_path / "objects.zip", "w") as files:
        files.writestr(f"{above}objects/cup/objects/mesh", "new")
    offer(archive, monkeypatch)
    (to := tmp_path / "assets/objects").mkdir(parents=True)
    (to / "mine").write_text("old")
    download_archive("lab/assets", archive.name, inside, to)
    assert [(to / name).read_text() for name in ("mine", "cup/objects/mesh")] == ["old", "new"]
    assert list(to.parent.iterdir()) == [to]


def test_a_link_is_replaced_only_once_the_download_is_whole(tmp_path, monkeypatch):
    (archive := tmp_path / "assets.zip").write_text("cut short")
    offer(archive, monkeypatch)
    (theirs := tmp_path / "theirs").mkdir()
    (link := tmp_path / "assets").symlink_to(theirs)
    with pytest.raises(OSError, match="not a zip file"):
        download_archive("lab/assets", archive.name, "assets", link, follow=False)
    assert link.resolve() == theirs
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("assets/mesh", "new")
    download_archive("lab/assets", archive.name, "assets", link, follow=False)
    assert (link / "mesh").read_text() == "new" and not list(theirs.iterdir())


def test_a_home_that_cannot_be_written_to_is_named_with_the_fix(tmp_path):
    (tmp_path / "file").touch()
    home = {"PRAXIS_HOME": str(tmp_path / "file/home")}
    assert "Set PRAXIS_HOME" in command("praxis-eval", "setup", "metaworld", code=2, env=home)
