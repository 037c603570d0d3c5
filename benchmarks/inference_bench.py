"""From raw observations to actions: an FM cell against LeRobot's SmolVLA of the same size.

The peer is the fastest of its settings at each batch size. Both have real SmolVLM2 weights and a
fresh expert. --compile adds both sides' compiled settings, which take minutes to start on a CPU.
"""

import models
import numpy as np
from harness import report
from models import ACTION, CAMERAS, SIZE, STATE

BATCHES = (1, 4)


def ours(device, side):
    from praxis_contracts import ActionSpec, Contract
    from praxis_vla import Cell
    from praxis_vla.deployment import deploy
    from praxis_vla.hardware import Hardware
    from praxis_vla.model import Model
    from praxis_vla.policy import CellPolicy

    contract = Contract(dict.fromkeys(CAMERAS, (SIZE, SIZE)), STATE, ActionSpec([ACTION]))
    model = Model(Cell(**models.CELL, compile="compiled" in side), contract)
    about = {**models.CELL, "expert": sum(p.numel() for p in model.objective.parameters())}
    policy = CellPolicy(deploy(model, Hardware.find(device=device)))

    def act(seen):
        policy.reset(names := list(map(str, range(len(seen)))))
        return policy.act(seen, action_spec=contract.action, episode_ids=names)

    return act, about | {"precision": str(model.hardware)}


def peer(device, side):
    import torch
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies import factory

    models.spare_smolvla_emulation(device)
    inputs = {
        f"observation.images.{c}": PolicyFeature(FeatureType.VISUAL, (3, SIZE, SIZE))
        for c in CAMERAS
    }
    config = factory.make_policy_config(
        "smolvla",
        input_features=inputs | {"observation.state": PolicyFeature(FeatureType.STATE, (STATE,))},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (ACTION,))},
        device=device,
        compile_model="compiled" in side,
        compile_mode="default" if device == "cpu" else "max-autotune",
        **models.SMOLVLA,
    )
    policy = factory.get_policy_class("smolvla")(config).to(device).eval()
    before, after = factory.make_pre_post_processors(config)

    def act(seen):
        batch = {k: torch.from_numpy(np.stack([o[k] for o in seen])) for k in config.input_features}
        batch |= {key: batch[key].to(device).permute(0, 3, 1, 2) / 255 for key in inputs}
        batch["task"] = [each["task"] for each in seen]
        with torch.inference_mode(), torch.autocast(device, torch.bfloat16, "autocast" in side):
            return after(policy.predict_action_chunk(before(batch))).float().numpy()

    expert = sum(p.numel() for p in policy.parameters() if p.requires_grad)
    weights = str(policy.model.vlm_with_expert.vlm.dtype)
    return act, {**models.SMOLVLA, "steps": config.num_steps, "expert": expert, "weights": weights}


parser = models.parser(__doc__)
parser.add_argument("--compile", action="store_true")
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
if options.side:
    act, about = (ours if options.side.startswith("ours") else peer)(options.device, options.side)
    given = models.observations(max(BATCHES))
    models.contest(lambda size: act(given[:size]), about, options.device)
else:
    sides = ["ours", "lerobot"] + ["lerobot, autocast"] * models.has_bf16(options.device)
    sides += ["ours, compiled", "lerobot, compiled"] * options.compile
    found = models.race(sides, BATCHES, options.rounds)
    experts = [found[side]["about"]["expert"] for side in ("ours", "lerobot")]
    assert abs(experts[0] / experts[1] - 1) < 0.1, experts
    best = {
        size: [
            min(own["seconds"][size] for side, own in found.items() if side.startswith(team))
            for team in ("ours", "lerobot")
        ]
        for size in BATCHES
    }
    report(
        "inference",
        *best[1],
        ratios={size: theirs / own for size, (own, theirs) in best.items()},
        peak_gb={side: own["peak_gb"] for side, own in found.items()},
    )
