"""MS-HAB's interface, on the real ManiSkill's Fetch robot at a table with a cube."""

from types import SimpleNamespace

from mani_skill.envs.tasks.tabletop.pick_cube import PickCubeEnv
from mani_skill.utils.registration import register_env


@register_env("PickSubtaskTrain-v0", max_episode_steps=200)
class Pick(PickCubeEnv):
    def __init__(
        self,
        task_plans,
        scene_builder_cls,
        spawn_data_fp,
        require_build_configs_repeated_equally_across_envs,
        **options,
    ):
        self.task_plan = [SimpleNamespace(composite_subtask_uids=[task_plans[0].subtasks[0].uid])]
        super().__init__(**options)

    def _get_obs_agent(self):
        return {name: value[..., 3:] for name, value in super()._get_obs_agent().items()}

    def _get_obs_extra(self, info):
        self.subtask_objs, self.subtask_goals = [self.cube], [None]
        hand = self.agent.base_link.pose.inv() * self.agent.tcp.pose
        return {"tcp_pose_wrt_base": hand.raw_pose, "goal_pos_wrt_base": self.goal_site.pose.p}
