"""Exports, against a prepared Hub cache and a stand-in for the Hub's client."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import huggingface_hub.constants
import pytest

from praxis_contracts import PraxisError
from praxis_eval import EvalConfig, evaluate
from praxis_vla import load_policy
from praxis_vla.checkpoint import load_codec
from praxis_vla.hub import locate
from praxis_vla.study.export import export

COMMIT = "0" * 40


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """What is uploaded lands where the real client looks when it is offline."""
    repositories = {"lab/open": False}

    class Api:
        def create_repo(self, name, *, private, exist_ok):
            repositories.setdefault(name, private)

        def repo_info(self, name):
            return SimpleNamespace(private=repositories[name])

        def upload_folder(self, *, repo_id, folder_path, commit_message):
            root = tmp_path / "hub" / f"models--{repo_id.replace('/', '--')}"
            shutil.copytree(folder_path, root / "snapshots" / COMMIT)
            (root / "refs").mkdir()
            (root / "refs/main").write_text(COMMIT)

    monkeypatch.setattr(huggingface_hub, "HfApi", Api)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return repositories


def test_a_cell_and_a_codec_go_to_the_hub_only_when_asked_and_come_back(study, hub, tmp_path):
    (cell,) = study()["cells"]
    folder = tmp_path / "out/cells/bar-bin-smolvlm/seed-0/checkpoint"
    export(str(folder), str(tmp_path / "copy"), None)
    assert list(hub) == ["lab/open"]
    card = huggingface_hub.ModelCard.load(tmp_path / "copy/README.md")
    assert card.data.pipeline_tag == "robotics"
    assert f"**{cell['success_rate']:.1%}** of 2 episodes" in card.text
    assert str(tmp_path) not in card.text

    export(str(folder), "hf://lab/cell", None)
    assert hub["lab/cell"] is True
    config = EvalConfig(out=tmp_path / "run", episodes=1, max_steps=2)
    run = evaluate("gym:toy_envs:Seen-v0", f"hf://lab/cell@{COMMIT}", config)
    assert run.info["policy"] == load_policy(folder).identity
    (codec,) = tmp_path.glob("out/cache/codec-*")
    export(str(codec), "hf://lab/codec", None)
    assert load_codec("hf://lab/codec")[1].centre.equal(load_codec(codec)[1].centre)

    with pytest.raises(PraxisError, match="is public"):
        export(str(folder), "hf://lab/open", None)
    with pytest.raises(PraxisError, match="its cache has no whole copy"):
        load_policy("hf://lab/absent")
    other = evaluate("gym:toy_envs:Seen-v0", "random", EvalConfig(out=tmp_path / "r", episodes=1))
    with pytest.raises(PraxisError, match="no complete run of this checkpoint"):
        export(str(folder), str(tmp_path / "wrong"), [other.folder])


def test_a_hub_that_refuses_a_name_is_not_blamed_on_the_network(tmp_path, monkeypatch):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        changes = {"ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": False}
        for name, value in (changes | {"HF_HUB_CACHE": str(tmp_path)}).items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        with pytest.raises(PraxisError, match=r"did not give(?s:.*)hf auth login"):
            locate("hf://lab/absent")
        server.shutdown()
