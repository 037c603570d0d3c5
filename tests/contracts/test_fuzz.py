"""Whatever arrives, the decoder refuses it or returns a message, and a server goes on serving."""

import random

import msgpack
import numpy as np

from helpers import served
from praxis_contracts import ActionSpec, Contract, RemotePolicy, wire
from praxis_contracts.transport import Endpoint
from toy_policies import Homing

CONTRACT = Contract({"top": (2, 2)}, 2, ActionSpec([2], "float32", -1, 1, "push"))
SEEN = {"task": "go", "observation.state": np.ones(2, np.float32)}
SEEN |= {"observation.images.top": np.zeros((2, 2, 3), np.uint8), "step": 0}
SESSION = [
    {"id": 0, "op": "hello", "version": 1, "contract": CONTRACT.to_dict(), "batch_size": 2},
    {"id": 1, "op": "reset", "episode_ids": ["e"]},
    {"id": 2, "op": "act", "episode_ids": ["e"], "observations": [SEEN]},
    {"id": 3, "op": "end", "episode_ids": ["e"]},
]
ODD = [
    None,
    True,
    -1,
    0,
    2**63,
    1.5,
    np.nan,
    "",
    "x",
    b"x",
    [],
    [[]],
    {},
    {"": 0},
    np.ones(2),
    np.ones(()),
]


def damaged_bytes(chance):
    frames = [bytearray(frame) for frame in wire.encode(chance.choice(SESSION))]
    for _ in range(chance.randint(1, 3)):
        frame = chance.choice([frames[0], chance.choice(frames)])
        at = chance.randint(0, len(frame))
        frame[at : at + chance.randint(0, 2)] = chance.randbytes(chance.randint(0, 2))
    if chance.random() < 0.1:
        frames[0] = msgpack.packb({"a": msgpack.ExtType(1, chance.randbytes(chance.randint(0, 9)))})
    return frames[: chance.randint(1, 6)]


def damaged_value(value, chance):
    if not (value and isinstance(value, dict | list)) or chance.random() < 0.2:
        return chance.choice(ODD)
    copy = value.copy()
    key = chance.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    inner = copy[key]
    copy[key] = damaged_value(None if isinstance(inner, np.ndarray) else inner, chance)
    return copy


def test_damaged_bytes_decode_or_are_refused(rounds=20_000):
    chance, refused = random.Random(0), 0
    for _ in range(rounds):
        try:
            assert isinstance(wire.decode(damaged_bytes(chance)), dict)
        except wire.WireError:
            refused += 1
    assert rounds / 2 < refused < rounds


def test_a_client_that_sends_nonsense_changes_nothing_for_another(rounds=300):
    chance, alone = random.Random(0), Homing()
    asked = {"action_spec": CONTRACT.action, "episode_ids": ["e"]}
    alone.reset(["e"])
    with served(Homing()) as server, RemotePolicy(server.address, CONTRACT, timeout=10) as good:
        bad = Endpoint(server.address, bind=False)
        good.reset(["e"])
        for _ in range(rounds):
            wrong = chance.choice(SESSION)
            for message in SESSION:
                sent = damaged_value(message, chance) if message is wrong else message
                wire.send(bad.socket, wire.encode(sent))
            wire.send(bad.socket, damaged_bytes(chance))
            np.testing.assert_array_equal(good.act([SEEN], **asked), alone.act([SEEN], **asked))
            while bad.socket.poll(0):
                wire.receive(bad.socket)
        bad.close()
