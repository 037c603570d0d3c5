"""A LIBERO scene that equals the stock one bit for bit, and skips what stock computes unused.

The stock sequence is a new environment, `seed`, `reset`, `set_init_state` and ten idle steps.
"""

import copy
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np
from libero.libero.envs.env_wrapper import ControlEnv
from robosuite.environments import base
from robosuite.utils.binding_utils import MjSim
from robosuite.utils.errors import RandomizationError
from robosuite.utils.transform_utils import quat2axisangle

from praxis_contracts import PraxisError
from praxis_eval.drivers import Simulator, Step
from praxis_eval.drivers.libero import CAMERAS
from praxis_eval.drivers.robosuite_cameras import Shutter
from praxis_eval.episodes import Episode

_IDLE = [0, 0, 0, 0, 0, 0, -1]
_SETTLING_STEPS = 10
_PLACEMENT_TRIES = 50
_STATE = ("robot0_eef_pos", "robot0_eef_quat", "robot0_gripper_qpos")


class _Sim(MjSim):
    """robosuite compiles the same model at every reset, and finds the same contacts three times
    in every substep. This does each once."""

    stepping = False
    _positioned = False

    @classmethod
    def from_xml_string(cls, xml: str) -> "_Sim":
        return cls(copy.copy(_compile(xml)))

    def forward(self) -> None:
        # The solver still runs each time, because it starts from its own last answer.
        done = mujoco.mjtStage.mjSTAGE_VEL if self._positioned else mujoco.mjtStage.mjSTAGE_NONE
        mujoco.mj_forwardSkip(self.model._model, self.data._data, done, 0)
        self._positioned = self.stepping

    def step(self, with_udd: bool = True) -> None:
        advance = mujoco.mj_step2 if self._positioned else mujoco.mj_step
        advance(self.model._model, self.data._data)
        self._positioned = False


@functools.lru_cache(maxsize=1)
def _compile(xml: str) -> Any:
    """Two objects of a kind each name the same 50 MB texture. It is decoded and uploaded once."""
    root = ElementTree.fromstring(xml)
    first: dict[frozenset[tuple[str, str]], str] = {}
    for assets in root.findall("asset"):
        for texture in assets.findall("texture[@file][@name]"):
            name = texture.attrib["name"]
            content = frozenset(item for item in texture.items() if item[0] != "name")
            if first.setdefault(content, name) != name:
                assets.remove(texture)
                for material in root.iter("material"):
                    if material.get("texture") == name:
                        material.set("texture", first[content])
    return mujoco.MjModel.from_xml_string(ElementTree.tostring(root, encoding="unicode"))


class LiberoSimulator(Simulator):
    def __init__(self, problem: Path, starts: np.ndarray, instruction: str, size: int) -> None:
        base.MjSim = _Sim
        self._starts, self._instruction = starts, instruction
        self._wrapper = ControlEnv(
            str(problem), use_camera_obs=False, has_offscreen_renderer=False, ignore_done=True
        )
        env = self._env = self._wrapper.env
        self._samplers = list(env.object_property_initializers)
        for name, observable in env._observables.items():
            observable.set_enabled(name in _STATE)
        self._cameras = Shutter(env, list(CAMERAS.values()), size, same_meshes=True)
        self._roles = _roles(env)

    def reset(self, episode: Episode) -> str:
        # Each reset adds the task's samplers to this list once more, and their draws move the
        # furniture. With the list of a new environment, no episode depends on those before it.
        self._env.object_property_initializers = list(self._samplers)
        self._wrapper.seed(episode.seed)
        for _ in range(_PLACEMENT_TRIES):  # The wrapper's own reset retries any error for ever.
            try:
                self._env.reset()
                break
            except RandomizationError:
                continue
        else:
            raise PraxisError(f"LIBERO found no place for its objects in {_PLACEMENT_TRIES} tries.")
        self._wrapper.set_init_state(self._starts[episode.index])
        self._env.sim.stepping = True
        for _ in range(_SETTLING_STEPS):
            self._observation = self._env.step(_IDLE)[0]
        return self._instruction

    def step(self, action: np.ndarray) -> Step:
        self._observation, reward, success, _ = self._env.step(action)
        return Step(reward, success, success)

    def state(self) -> np.ndarray:
        position, quaternion, gripper = (self._observation[name] for name in _STATE)
        # The quaternion keeps its sign: the public datasets have angles on both sides of π.
        return np.concatenate([position, quat2axisangle(quaternion.copy()), gripper])

    def images(self, cameras: Sequence[str]) -> Mapping[str, np.ndarray]:
        return {name: self._cameras.draw(CAMERAS[name])[::-1, ::-1] for name in cameras}

    def objects(self) -> Mapping[str, np.ndarray]:
        env, data = self._env, self._env.sim.data._data
        found = {
            f"pose.{name}": np.concatenate([data.xpos[body], data.xquat[body]])
            for name, body in env.obj_body_id.items()
        }

        def position(name: str) -> np.ndarray:
            return (
                data.xpos[env.obj_body_id[name]]
                if name in env.obj_body_id
                else data.site(name).xpos
            )

        for role, names in self._roles.items():
            positions = np.array([position(name) for name in names])
            found[role] = positions if role == "distractors" else positions[0]
        return {**found, "hand": self._observation[_STATE[0]]}

    def close(self) -> None:
        self._cameras.close()
        self._wrapper.close()


def _roles(env: Any) -> dict[str, list[str]]:
    """Target and goal are those of the first goal that puts something somewhere. Distractors are
    the movable objects that no goal mentions."""
    goals = [names for _, *names in env.parsed_problem["goal_state"]]
    main = next((names for names in goals if len(names) == 2), goals[0])
    regions = env.parsed_problem["regions"]
    used = {regions[n]["target"] if n in regions else n for names in goals for n in names}
    distractors = [name for name in env.objects_dict if name not in used]
    roles = {"target": main[:1], "goal": main[1:], "distractors": distractors}
    return {role: names for role, names in roles.items() if names}
