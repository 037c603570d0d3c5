"""Interruptions, a full disk, a silent network, and weights that change behind a server."""

import errno
import os
import socket

import huggingface_hub.constants
import numpy as np
import pytest

from helpers import served
from praxis_contracts import PraxisError
from praxis_contracts.loading import import_policy
from praxis_vla import checkpoint, hub
from praxis_vla.data import store
from praxis_vla.data.config import DataConfig
from praxis_vla.data.corpus import Corpus
from praxis_vla.data.store import RowStore, store_pictures


def test_a_cache_that_was_cut_within_a_row_resumes_to_the_same_bytes(
    dataset, tmp_path, monkeypatch
):
    config = DataConfig(dataset=str(dataset))
    corpus, whole, cut = Corpus(config, config.dataset), tmp_path / "whole", tmp_path / "cut"
    for folder in (whole, cut):
        folder.mkdir()
        store_pictures(corpus, folder)
    row = np.prod(RowStore(cut).shapes[1])
    os.truncate(cut / "1.rows", 20 * row + 7)
    starts = []
    monkeypatch.setattr(store, "track", lambda items, _, total, done: starts.append(done) or items)
    store_pictures(corpus, cut)
    assert starts == [16]
    for name in ("0.rows", "1.rows", "rows.json"):
        assert (cut / name).read_bytes() == (whole / name).read_bytes()


def test_a_full_disk_stops_the_study_at_once_and_loses_nothing(study, monkeypatch):
    tries, real = [], checkpoint.save_file

    def save_file(tensors, path):
        if not path.name.endswith("cell.safetensors"):
            return real(tensors, path)
        tries.append(path)
        raise RuntimeError(f"I/O error: {os.strerror(errno.ENOSPC)} (os error 28)")

    vary = {"cell.codec": ["bin", "fast"]}
    with monkeypatch.context() as full:
        full.setattr(checkpoint, "save_file", save_file)
        with pytest.raises(PraxisError, match="the disk is full"):
            study(vary=vary)
    results = study(vary=vary)
    assert len(tries) == 1 and results["complete"]
    assert {"features", "codec"} <= {s["kind"] for s in results["stages"] if s["reused"]}


def test_a_hub_that_never_answers_leaves_its_cache_usable(tmp_path, monkeypatch):
    (cached := tmp_path / "models--lab--cell/snapshots" / ("0" * 40)).mkdir(parents=True)
    (cached.parent.parent / "refs").mkdir()
    (cached.parent.parent / "refs/main").write_text(cached.name)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        changes = {"ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        changes |= {"HF_HUB_OFFLINE": False}
        changes |= {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_ETAG_TIMEOUT": 0.2}
        for name, value in changes.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        assert hub.locate("hf://lab/cell") == cached
        with pytest.raises(PraxisError, match="the Hub does not answer"):
            hub.locate("hf://lab/other")


@pytest.mark.parametrize("declared", [False, True])
def test_a_served_baseline_is_reused_only_if_it_declares_an_identity(study, tmp_path, declared):
    (file := tmp_path / "still.py").write_text(
        f"""
class Still:
    identity = {"v1" if declared else None!r}
    def reset(self, episode_ids): pass
    def act(self, observations, **more): return [[0.0, 0.0]] * len(observations)
"""
    )
    policy, identity = import_policy(f"{file}:Still")
    with served(policy, identity=identity) as server:
        again = [study(baselines={"still": server.address}) for _ in range(2)][1]
    assert all(stage["reused"] for stage in again["stages"]) == declared
