"""RoboCasa's interface, on the real robosuite's mobile Panda at a table with a cube."""

import gymnasium
import numpy as np
import robosuite

STATE = {
    "gripper_qpos": "gripper_qpos",
    "base_position": "base_pos",
    "base_rotation": "base_quat",
    "end_effector_position_relative": "base_to_eef_pos",
    "end_effector_rotation_relative": "base_to_eef_quat",
}
CAMERAS = ["robot0_agentview_left", "robot0_agentview_right", "robot0_eye_in_hand"]


class Kitchen(robosuite.environments.manipulation.lift.Lift):
    def _load_model(self):
        super()._load_model()
        cameras = self.model.worldbody.findall("camera")
        cameras[1].set("name", CAMERAS[0])
        cameras[2].set("name", CAMERAS[1])

    @property
    def obj_body_id(self):
        return {"obj": self.cube_body_id}


class Wrapper(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Discrete(1)

    def __init__(self, split, seed, enable_render):
        self.env = Kitchen("PandaOmron", camera_names=CAMERAS, ignore_done=True, seed=seed)

    def _seen(self, raw):
        state = {f"state.{name}": raw[f"robot0_{key}"] for name, key in STATE.items()}
        return state | {"annotation.human.task_description": "Close the fridge door."}

    def reset(self, seed=None, options=None):
        return self._seen(self.env.reset()), {"success": False}

    def step(self, action):
        def switch(name):
            return np.where(action[f"action.{name}"] < 0.5, -1.0, 1.0)

        arm = [action[f"action.end_effector_{part}"] for part in ("position", "rotation")]
        parts = {
            "right": np.concatenate(arm),
            "right_gripper": switch("gripper_close"),
            "base": action["action.base_motion"][:3],
            "torso": action["action.base_motion"][3:],
            "base_mode": switch("control_mode")[0],
        }
        raw = self.env.step(self.env.robots[0].create_action_vector(parts))[0]
        return self._seen(raw), 0.0, False, False, {"success": self.env._check_success()}

    def close(self):
        self.env.close()


gymnasium.register("robocasa/CloseFridge", Wrapper)
