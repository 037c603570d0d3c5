"""A cell normalizes for itself, so its processors only rename, batch and move."""

from typing import Any

from lerobot.processor import make_default_policy_processor_steps, make_policy_processor_pipelines


def make_praxis_cell_pre_post_processors(config: Any, dataset_stats: Any = None) -> tuple[Any, Any]:
    steps = make_default_policy_processor_steps(config)
    before = [steps.rename_observations, steps.add_batch_dim, steps.to_device]
    return make_policy_processor_pipelines(input_steps=before, output_steps=[steps.to_cpu])
