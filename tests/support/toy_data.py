"""Small datasets for `gym:toy_envs:Seen-v0`, written by whichever LeRobot is installed.

tests/stored/lerobot-v2.1 is `python toy_data.py FOLDER` under LeRobot 0.3.3.
"""

import inspect
import sys

import numpy as np

LENGTHS = (9, 12, 7, 10)
TASKS = ("go left", "go right")
# Red, green; blue, white. Any flip, turn or swap of channels changes it.
FOUR_COLOURS = np.kron(
    np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]], np.uint8),
    np.ones((32, 48, 1), np.uint8),
)


def numbered(episode, frame):
    """Each value says where it came from."""
    return {
        "action": np.float32([100 * episode + frame, -frame]) / 1000,
        "observation.state": np.float32([episode, frame]),
        "observation.images.front": FOUR_COLOURS,
        "observation.images.counter": np.full(
            (64, 64, 3), 50 * (episode % 4) + 4 * (frame % 12), np.uint8
        ),
    }


def write(root, make_frame=numbered, lengths=LENGTHS, videos=(), tasks=TASKS, fps=10):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    features = {
        key: {
            "dtype": "float32" if value.ndim == 1 else "video" if key in videos else "image",
            "shape": value.shape,
            "names": None if value.ndim == 1 else ["height", "width", "channels"],
        }
        for key, value in make_frame(0, 0).items()
    }
    dataset = LeRobotDataset.create("local/toy", fps, features, root, video_backend="pyav")
    current = "task" not in inspect.signature(dataset.add_frame).parameters
    for episode, length in enumerate(lengths):
        task = tasks[episode % len(tasks)]
        for frame in range(length):
            if current:
                dataset.add_frame(make_frame(episode, frame) | {"task": task})
            else:
                dataset.add_frame(make_frame(episode, frame), task)
        dataset.save_episode(**{"parallel_encoding": False} if current else {})
    if current:
        dataset.finalize()
    return root


if __name__ == "__main__":
    write(sys.argv[1], videos=["observation.images.counter"])
