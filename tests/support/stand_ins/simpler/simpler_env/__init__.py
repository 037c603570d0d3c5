"""SimplerEnv's interface, on a hand that goes where it is told. It succeeds while it is high."""

from types import SimpleNamespace

import numpy as np
import sapien.core as sapien
from mani_skill2_real2sim.envs.sapien_env import BaseEnv


class Scene(BaseEnv):
    def __init__(self, task):
        super().__init__()
        self.unwrapped, self.widowx, self.closed = self, task.startswith("widowx"), 0.0
        robot = SimpleNamespace(pose=sapien.Pose([0, 0, -1]))
        self.agent = SimpleNamespace(robot=robot, get_gripper_closedness=lambda: self.closed)
        if "carrot" in task:
            self.scene = sapien.Engine().create_scene()
            self.scene.create_actor_builder().add_nonconvex_collision_from_file("no table.glb")

    def reset(self, seed, options):
        start = options["obj_init_options"]["episode_id"] if self.widowx else seed % 7
        self.tcp, self.closed = SimpleNamespace(pose=sapien.Pose([start, 0, 0])), 0.0
        return self.get_obs(), {}

    def step(self, action):
        self.tcp.pose = sapien.Pose(self.tcp.pose.p + action[:3])
        self.closed = (1 - action[6]) / 2 if self.widowx else self.closed + action[6] / 20
        return self.get_obs(), 0.0, self.tcp.pose.p[2] > 0.5, False, {}

    def get_language_instruction(self):
        return "come down" if self.tcp.pose.p[2] > 0.5 else f"go up under {self.shader_dir}"

    def get_obs(self):
        name, height = ("3rd_view_camera", 480) if self.widowx else ("overhead_camera", 512)
        shade = int(100 * self.tcp.pose.p[2]) % 256
        return {"image": {name: {"rgb": np.full((height, 640, 3), shade, np.uint8)}}}

    def get_wrapper_attr(self, name):
        return lambda observation: observation

    def close(self):
        pass


def make(task, obs_mode):
    return Scene(task)
