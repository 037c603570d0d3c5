"""Whether a policy that is known by its code alone is still the one that played a run."""

import contextlib
from collections.abc import Sequence

from praxis_contracts import Policy, PraxisError
from praxis_contracts.progress import track
from praxis_eval.engine.rollout import Playback
from praxis_eval.engine.scheduler import Engine
from praxis_eval.episodes import Episode
from praxis_eval.records import Run
from praxis_eval.sameness import EPISODES_CHECKED, departure


def require_same_policy(
    run: Run, kept: Sequence[Episode], engine: Engine, policy: Policy | None, playback: Playback
) -> None:
    """Its weights and settings may lie anywhere, so it has to repeat some of the kept episodes."""
    sample = kept[:: max(len(kept) // EPISODES_CHECKED, 1)][:EPISODES_CHECKED]
    with contextlib.closing(engine.play(sample, policy, playback)) as outcomes:
        for outcome in track(outcomes, "Checking that the policy is unchanged", len(sample)):
            name = outcome.episode.id
            if outcome.error:
                raise PraxisError(f"cannot resume {run.folder}. On repeating {outcome.error}")
            step = departure(run.trace(name, ["actions"])["actions"], outcome.trace["actions"])
            if step is not None:
                raise PraxisError(
                    f"the policy does not repeat its episodes in {run.folder}: it acts differently "
                    f"at step {step} of {name}. If its weights or settings changed, use another "
                    "--out. If it is the same policy and only its noise differs, resume by giving "
                    f"it the attribute identity = {run.info['policy']!r}."
                )
