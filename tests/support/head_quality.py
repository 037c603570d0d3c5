"""How good a BehaviorVLA cell's retrieval and prior are on held-out episodes, played to it as a
rollout would be. `python head_quality.py STUDY OUT` prints the figures for a finished study."""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from praxis_vla import load_policy
from praxis_vla.study.cache import Cache
from praxis_vla.study.plan import read_plan
from praxis_vla.study.stages import Stages

PLAYS = {
    "as recorded": lambda rows: rows,
    "starts late": lambda rows: rows[len(rows) // 3 :],
    "pauses": lambda rows: np.insert(rows, len(rows) // 3, [rows[len(rows) // 3]] * 4),
}


def behavior_quality(study, out):
    (point,) = (p for p in read_plan(study).points if p.name.endswith("behavior-vla"))
    corpus = Stages(Cache(Path(out, "cache"))).corpus(point.experiment.data)
    policy = load_policy(Path(out, "cells", point.name, "seed-0/checkpoint"))
    stride, horizon = policy.spec.execute, policy.model.cell.horizon
    pictures = dict(zip(corpus.pictured, corpus.pictures(), strict=True))
    queries = [
        np.arange(a, b, stride) for a, b in zip(corpus.bounds, corpus.bounds[1:], strict=False)
    ]

    def truth(rows):
        return policy.model.actions(torch.from_numpy(corpus.chunks(rows, horizon))).numpy()

    by_step = defaultdict(lambda: defaultdict(list))
    for rows in (rows for rows, held in zip(queries, corpus.held_out, strict=True) if not held):
        for step, chunk in enumerate(truth(rows)):
            by_step[corpus.tasks[rows[0]]][step].append(chunk)

    found = {}
    for name, play in PLAYS.items():
        errors, right = defaultdict(list), []
        for episode in np.flatnonzero(corpus.held_out):
            rows = play(queries[episode])
            task = corpus.tasks[rows[0]]
            known = by_step[task]
            mean = np.concatenate(list(known.values())).mean(0)
            policy.reset(["e"])
            for step, (row, chunk) in enumerate(zip(rows, truth(rows), strict=True)):
                executed = corpus.actions[row - stride : row] if step else corpus.actions[:0]
                if step and row == rows[step - 1]:  # The arm rests, and the gripper holds.
                    executed = executed[-1:].repeat(stride, 0) * np.float32([0, 0, 0, 1])
                seen = {"task": corpus.instructions[task], "observation.state": corpus.states[row]}
                seen |= zip(
                    (f"observation.images.{c}" for c in corpus.contract.cameras),
                    pictures[row],
                    strict=True,
                )
                policy.act(
                    [seen | {"executed_actions": executed}],
                    action_spec=corpus.contract.action,
                    episode_ids=["e"],
                )
                counter = np.mean(known[min(step, len(known) - 1)], axis=0)
                guesses = {
                    "prior": policy.extras()["prior"][0],
                    "task mean": mean,
                    "step counter": counter,
                }
                for kind, guess in guesses.items():
                    errors[kind].append(np.square(guess - chunk).mean())
            right.append(policy.extras()["retrieved_task"][0] == task)
        found[name] = {kind: float(np.mean(values)) for kind, values in errors.items()}
        found[name] |= {"retrieval": float(np.mean(right)), "episodes": len(right)}
    return found


if __name__ == "__main__":
    print(json.dumps(behavior_quality(*sys.argv[1:]), indent=1))
