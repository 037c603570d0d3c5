"""The openpi adapter, against that project's own array encoding and image resizing."""

import contextlib
import importlib
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from uv import find_uv_bin
from websockets.sync.server import serve

from praxis_contracts import ContractError, ServerUnreachable
from praxis_eval import EvalConfig, evaluate
from toy_data import FOUR_COLOURS

TOY = "convention=unspecified&camera.observation/image=front"


@pytest.fixture(scope="module")
def openpi(tmp_path_factory):
    """Without its dependencies, since it pins NumPy 1."""
    target = tmp_path_factory.mktemp("openpi")
    install = [find_uv_bin(), "pip", "install", "-q", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", target, "openpi-client==0.1.2"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(target)
        return [
            importlib.import_module(f"openpi_client.{m}") for m in ("msgpack_numpy", "image_tools")
        ]


@contextlib.contextmanager
def server(packing, infer):
    def answer(socket):
        socket.send(packing.packb({}))
        for request in socket:
            reply = infer(packing.unpackb(request))
            socket.send(reply if isinstance(reply, str) else packing.packb({"actions": reply}))

    with serve(answer, "127.0.0.1", 0) as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        yield f"openpi:ws://127.0.0.1:{listening.socket.getsockname()[1]}"


def play(policy, out, **options):
    config = EvalConfig(out=out, episodes=2, max_steps=6, workers=1, **options)
    return evaluate("gym:toy_envs:Seen-v0", policy, config)


def test_it_sends_what_openpis_own_loop_would_and_plays_the_reply(openpi, tmp_path):
    (packing, images), requests = openpi, []

    def infer(request):
        requests.append(request)
        return np.linspace(0, -request["observation/state"].astype(float), 3)

    with server(packing, infer) as address:
        run = play(f"{address}?{TOY}&name=toy", tmp_path / "run")
        assert play(f"{address}?{TOY}&name=toy", tmp_path / "run").complete
        with pytest.raises(ContractError, match=r"needs the camera 'image2'.*libero-delta"):
            play(address, tmp_path / "refused")
    assert len(requests) == 4
    assert set(requests[0]) == {"prompt", "observation/state", "observation/image"}
    expected = images.resize_with_pad(FOUR_COLOURS, 224, 224)
    np.testing.assert_array_equal(requests[0]["observation/image"], expected)
    trace = run.trace(next(iter(run.episodes)))
    np.testing.assert_array_equal(trace["actions"][2], -trace["states"][0])


def test_an_error_a_silence_and_no_server_are_named(openpi, tmp_path):
    replies = iter(["Traceback: out of memory", np.zeros((6, 2))])
    with server(openpi[0], lambda _: next(replies)) as address:
        first, second = play(f"{address}?{TOY}", tmp_path / "run").episodes.values()
    assert "out of memory" in first["error"] and second["status"] == "failure"
    with pytest.raises(ServerUnreachable, match="no openpi server answers"):
        play(address, tmp_path / "absent")
    slow = server(openpi[0], lambda _: time.sleep(3) or np.zeros((6, 2)))
    with slow as address, pytest.raises(ServerUnreachable, match="stopped answering"):
        play(f"{address}?{TOY}", tmp_path / "slow", timeout=1)
