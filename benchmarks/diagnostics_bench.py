"""Behavior metrics for 2,000 episodes of 300 steps, and feature metrics with their controls for
16,000 features over 100,000 queries.

No other tool computes these, so the peer is the obvious way: one dense column for each feature.
It gives the seven metrics and no control, and is timed on 40 features and scaled up.
"""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import BIN, report, timed
from scipy import sparse

from praxis_eval.engine.rollout import Outcome
from praxis_eval.episodes import Episode
from praxis_eval.records import begin_run
from praxis_vla.interpret.metrics import feature_metrics
from praxis_vla.interpret.stream import Stream

EPISODES, STEPS, QUERIES, FEATURES, WIDTH, ACTIVE, HORIZON = 2000, 300, 50, 16_000, 576, 32, 4
SAMPLED = 40
random = np.random.default_rng(0)


def behavior(folder):
    contract = {"action": {"shape": [7]}}
    about = {"benchmark": "libero", "protocol": {"name": "standard"}, "contract": contract}
    run = begin_run(folder, about | {"tasks": {"task": {"group": None}}, "episodes": EPISODES})
    shapes = {"actions": (STEPS, 7), "chunks": (30, 10, 7), "latencies": (30,)}
    shapes |= {f"objects.{role}": (STEPS + 1, 3) for role in ("hand", "target", "goal")}
    shapes |= {f"objects.pose.{n}": (STEPS + 1, 7) for n in range(7)}
    shapes |= {"objects.distractors": (STEPS + 1, 5, 3), "extras.stream.current": (30, WIDTH)}
    for index in range(EPISODES):
        trace = {name: random.random(shape, np.float32) for name, shape in shapes.items()}
        trace["query_steps"] = np.arange(0, STEPS, 10)
        run.add(
            Outcome(
                Episode("libero", "standard", "task", index, index), "failure", STEPS, trace=trace
            )
        )
    return timed("praxis-eval diagnose", [BIN / "praxis-eval", "diagnose", folder, "--json"])


def one_feature(column, direction, latents, actions):
    z, cosines = column.reshape(EPISODES, QUERIES), (latents @ direction).reshape(EPISODES, QUERIES)
    on = z > 0
    fired = on.any(1)
    onsets = (np.diff(on.astype(int), prepend=0) > 0).sum(1)[fired]
    later = range(1, HORIZON + 1)
    slope = np.cov(column, actions.T)[0, 1:] / column.var()
    return (
        *(fired.mean(), onsets.mean(), (on.sum(1)[fired] / onsets).mean(), z.max(1)[fired].mean()),
        np.mean([(z[:, :-h] * cosines[:, h:]).sum() / z[:, :-h].sum() for h in later]),
        np.mean([(on[:, :-h] & on[:, h:]).sum() / on[:, :-h].sum() for h in later]),
        np.square(actions - column[:, None] * slope).sum(),
    )


def features():
    count = EPISODES * QUERIES
    places = np.repeat(np.arange(count), ACTIVE), random.integers(FEATURES, size=count * ACTIVE)
    codes = sparse.csr_array((random.random(count * ACTIVE, np.float32), places), (count, FEATURES))
    latents, decoder, actions = (
        random.standard_normal(shape, np.float32)
        for shape in ((count, WIDTH), (FEATURES, WIDTH), (count, 70))
    )
    latents, decoder = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (latents, decoder))
    bounds, tasks = np.arange(EPISODES + 1) * QUERIES, np.arange(EPISODES) % 40
    started = time.perf_counter()
    found = feature_metrics(
        codes, decoder, Stream(latents, latents, bounds, tasks, actions, tasks), HORIZON
    )
    ours = time.perf_counter() - started
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"feature metrics and controls: {ours:.1f} s, {memory:.2f} GB at most")
    columns, started = codes[:, :SAMPLED].T.toarray(), time.perf_counter()
    plain = [one_feature(column, decoder[j], latents, actions) for j, column in enumerate(columns)]
    peer = (time.perf_counter() - started) * FEATURES / SAMPLED
    np.testing.assert_allclose(found["fcs"][:SAMPLED], [row[4] for row in plain], atol=1e-5)
    return ours, peer, memory


with tempfile.TemporaryDirectory() as scratch:
    seconds = behavior(Path(scratch))
ours, peer, memory = features()
report("diagnostics", ours, peer, behavior_seconds=seconds, peak_gb=memory)
