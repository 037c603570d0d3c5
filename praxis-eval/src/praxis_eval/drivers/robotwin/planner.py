"""The draft protocol's planner: inverse kinematics, and a smooth line between joint positions.

It stands where cuRobo does, needs no GPU, and avoids no obstacle.
"""

import sys
from typing import Any

import numpy as np

_TICK = 1 / 250
_RADIANS_A_SECOND = 1.2
_GRIPPER_TICKS = 200
# The arm's home is folded, and the solver seldom finds its way out of that.
_UNFOLDED = np.array([0, 1.5, 1.2, -1.0, 0, 0])


class KinematicPlanner:
    def __init__(self, body: Any, joints: list[str], hand: str) -> None:
        self._body, self._model = body, body.create_pinocchio_model()
        names = [joint.get_name() for joint in body.get_active_joints()]
        self._own = [names.index(name) for name in joints]
        self._mask = np.isin(np.arange(len(names)), self._own).astype(np.int32)
        self._hand = [link.get_name() for link in body.get_links()].index(hand)

    def plan_path(self, now: np.ndarray, pose: Any, **unused: Any) -> dict[str, Any]:
        start, ends = np.array(now, float)[self._own], []
        for guess in (start, _UNFOLDED):
            whole = np.array(now, float)
            whole[self._own] = guess
            solved, reached, _ = self._model.compute_inverse_kinematics(
                self._hand, self._body.get_root_pose().inv() * pose, whole, self._mask
            )
            end = start + (solved[self._own] - start + np.pi) % (2 * np.pi) - np.pi
            ends += [end] * (reached and 0 <= end[1] <= np.pi and 0 <= end[2] <= np.pi)
        if not ends:
            return {"status": "Fail"}
        way = min(ends, key=lambda end: np.abs(end - start).max()) - start
        seconds = max(np.abs(way).max() / _RADIANS_A_SECOND, 0.5)
        phase = np.linspace(0, np.pi, round(seconds / _TICK))[:, None]
        return {
            "status": "Success",
            "position": start + way * (1 - np.cos(phase)) / 2,
            "velocity": way * np.sin(phase) * np.pi / 2 / seconds,
        }

    def plan_batch(self, now: np.ndarray, poses: list[Any], **unused: Any) -> dict[str, Any]:
        plans = [self.plan_path(now, pose) for pose in poses]
        return {key: [plan.get(key) for plan in plans] for key in ("status", "position")}

    def plan_grippers(self, now: float, target: float) -> dict[str, Any]:
        values = np.linspace(now, target, _GRIPPER_TICKS)
        return {"num_step": len(values), "per_step": (target - now) / len(values), "result": values}


def set_planner(robot: Any, scene: Any = None) -> None:
    """In place of `Robot.set_planner`. mplib times the joint actions, as it does upstream."""
    robot.communication_flag = False
    for side in ("left", "right"):
        own = {name.removeprefix(f"{side}_"): value for name, value in vars(robot).items()}
        planner = KinematicPlanner(own["entity"], own["arm_joints_name"], own["move_group"])
        files = (own[key] for key in ("urdf_path", "srdf_path", "move_group"))
        timer = sys.modules[type(robot).__module__].MplibPlanner(
            *files, own["entity_origion_pose"], own["entity"], own["planner_type"], scene
        )
        setattr(robot, f"{side}_planner", planner)
        setattr(robot, f"{side}_mplib_planner", timer)
