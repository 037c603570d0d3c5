import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np
import pytest

from helpers import served, wait_until
from praxis_contracts import (
    ActionSpec,
    Contract,
    ContractError,
    PolicyError,
    PolicyServer,
    PolicySpec,
    PraxisError,
    RemotePolicy,
    ServerUnreachable,
    wire,
)
from praxis_contracts.transport import Endpoint, make_keys, private_address
from toy_policies import Homing, Scripted

CONTRACT = Contract({}, 2, ActionSpec([2], "float32", -1, 1, "push"))


def ask(policy, value=0.0, name="e"):
    observation = {"task": "go", "observation.state": np.full(2, value, np.float32)}
    return policy.act([observation], action_spec=CONTRACT.action, episode_ids=[name])


def test_interleaved_clients_each_get_what_they_get_alone():
    alone = Homing()
    alone.reset(["e"])
    expected = [ask(alone) for _ in range(3)]
    with served(Homing()) as server, RemotePolicy(server.address, CONTRACT) as a:
        with RemotePolicy(server.address, CONTRACT) as b:
            a.reset(["e"])
            got = [ask(a)]
            b.reset(["e"])
            np.testing.assert_array_equal(ask(b), expected[0])
            got.append(ask(a))
        got.append(ask(a))
    np.testing.assert_array_equal(got, expected)


def test_state_is_freed_when_an_episode_ends_or_its_client_vanishes():
    policy = Homing()
    with served(policy) as server:
        with RemotePolicy(server.address, CONTRACT) as client:
            client.reset(["a", "b"])
            client.end(["a"])
            wait_until(lambda: len(policy.episodes) == 1)
        wait_until(lambda: not policy.episodes)


@pytest.mark.parametrize(("limit", "largest"), [(None, 3), (1, 1)])
def test_waiting_clients_share_a_call_unless_they_forbid_it(limit, largest):
    gate = threading.Event()

    class Gated(Homing):
        def act(self, *arguments, **options):
            chunks = super().act(*arguments, **options)
            gate.wait()
            return chunks

    with served(policy := Gated()) as server, ThreadPoolExecutor(4) as threads:
        clients = [RemotePolicy(server.address) for _ in range(4)]
        for client in clients:
            client.open(CONTRACT, limit)
            client.reset(["e"])
        replies = [threads.submit(ask, clients[0])]
        wait_until(lambda: policy.batches)
        replies += [threads.submit(ask, client) for client in clients[1:]]
        time.sleep(0.5)
        gate.set()
        for reply in replies:
            np.testing.assert_array_equal(reply.result(), replies[0].result())
    assert max(policy.batches) == largest


def test_the_handshake_checks_the_contract():
    with (
        served(Scripted(None, PolicySpec(convention="pull"))) as server,
        pytest.raises(ContractError, match=r"convention is 'pull'.*'push'"),
    ):
        RemotePolicy(server.address, CONTRACT)


def test_bad_messages_are_refused_and_the_server_keeps_serving():
    def array(dtype, shape):
        return msgpack.packb({"id": 1, "a": msgpack.ExtType(1, msgpack.packb([dtype, shape]))})

    too_many = wire.MAX_MESSAGE_BYTES + 1
    bad = {
        "dtype": [array("|O", [1]), b"\0" * 8],
        "needs a frame": [array("<f4", [3]), b"\0"],
        "over the limit": [array("|u1", [too_many]), np.zeros(too_many, np.uint8)],
        "not a valid": [b"\xc1"],
        "wire version": wire.encode({"id": 1, "op": "hello", "version": 99}),
    }
    with served(Homing()) as server, RemotePolicy(server.address, CONTRACT) as client:
        raw = Endpoint(server.address, bind=False)
        raw.socket.rcvtimeo = 30_000
        client.reset(["e"])
        for refusal, frames in bad.items():
            wire.send(raw.socket, frames)
            assert refusal in wire.decode(wire.receive(raw.socket))["error"]
            assert ask(client).shape == (1, 4, 2)
        raw.close()
        with pytest.raises(ContractError, match="after its reset"):
            ask(client, name="never reset")


def test_a_policys_error_reaches_its_client():
    policy = Scripted(lambda seen, name: [1 / int(seen["observation.state"][0])] * 2)
    with served(policy) as server, RemotePolicy(server.address, CONTRACT) as client:
        client.reset(["e"])
        with pytest.raises(PolicyError, match="ZeroDivisionError"):
            ask(client, 0)
        assert ask(client, 2).tolist() == [[[0.5, 0.5]]]


def test_a_late_reply_is_never_taken_and_a_dead_server_is_named():
    gate = threading.Event()
    policy = Scripted(lambda seen, name: gate.wait() and seen["observation.state"])
    with served(policy) as server:
        client = RemotePolicy(server.address, CONTRACT)
        client.reset(["e"])
        client.timeout = 0.2
        with pytest.raises(ServerUnreachable):
            ask(client, 0.25)
        gate.set()
        client.timeout = 30
        assert ask(client, 0.5).tolist() == [[[0.5, 0.5]]]
    client.timeout = 0.2
    with pytest.raises(ServerUnreachable, match=f"{server.address} did not answer"):
        ask(client)
    client.close()  # It returns although a request is still unsent.


def test_a_restarted_server_does_not_go_on_with_lost_state():
    with served(Homing()) as server:
        client = RemotePolicy(server.address, CONTRACT)
        client.reset(["e"])
    with served(Homing(), server.address), client:
        time.sleep(0.5)
        with pytest.raises(ServerUnreachable, match="state is lost"):
            ask(client)


@pytest.mark.parametrize("address", ["tcp://0.0.0.0:5555", "tcp://*:5555", "tcp://[::]:5555"])
def test_an_address_beyond_loopback_needs_keys(address):
    with pytest.raises(PraxisError, match="praxis-eval keys"):
        private_address(address, bind=True, encrypted=False)
    assert private_address(address, bind=True, encrypted=True) == address


def test_only_the_holder_of_the_keys_is_served(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    make_keys(ours)
    make_keys(theirs)
    (theirs / "server.key").write_bytes((ours / "server.key").read_bytes())
    assert not (ours / "server.key_secret").stat().st_mode & 0o077
    with served(Homing(), keys=ours) as server:
        with RemotePolicy(server.address, CONTRACT, keys=ours) as client:
            assert client.identity == "homing"
        for keys in (None, theirs):
            with pytest.raises(ServerUnreachable, match="--keys"):
                RemotePolicy(server.address, keys=keys, timeout=0.4)


def test_listening_never_deletes_a_file(tmp_path):
    (notes := tmp_path / "notes").write_text("mine")
    with pytest.raises(PraxisError, match="would delete"):
        PolicyServer(Homing(), f"ipc://{notes}")
    assert notes.read_text() == "mine"


def test_open_episodes_are_limited_and_the_client_carries_on():
    with served(Homing()) as server, RemotePolicy(server.address, CONTRACT) as client:
        client.reset(list(map(str, range(4096))))
        with pytest.raises(ContractError, match="over 4096 open episodes"):
            client.reset(["e"])
        client.end(["0"])
        client.reset(["e"])
        assert ask(client).shape == (1, 4, 2)
