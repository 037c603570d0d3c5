"""The real `lerobot-eval`, relieved of what our side does not do either: a network and videos."""

import torch
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.scripts import lerobot_eval


def stand_still(self, batch, **options):
    size = len(batch["observation.state"])
    return torch.zeros(size, self.config.chunk_size, *self.config.action_feature.shape)


def without_videos(evaluate):
    return lambda **options: evaluate(**options | {"max_episodes_rendered": 0, "videos_dir": None})


if __name__ == "__main__":
    ACTPolicy.predict_action_chunk = stand_still
    lerobot_eval.eval_policy_all = without_videos(lerobot_eval.eval_policy_all)
    lerobot_eval.main()
