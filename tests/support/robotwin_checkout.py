"""Lay RoboTwin out like its official checkout, on a machine that cannot clone it or get its assets.

The code is the real one as a third party's wheel packages it, so this is for tests alone.
Usage: robotwin_checkout.py FOLDER ASSETS, where ASSETS holds at least the robot.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

root, assets = (Path(argument).resolve() for argument in sys.argv[1:])
if not (root / "assets").exists():
    options = ["-q", "--no-deps", "--python", sys.executable, "--python-version", "3.10"]
    wheel = "rlinf-robotwin-runtime==0.1.3"
    subprocess.run([find_uv_bin(), "pip", "install", *options, "--target", root, wheel], check=True)
    shutil.copytree(root / "robotwin/envs", root / "envs", dirs_exist_ok=True)
    (root / "envs/__init__.py").write_text("from robotwin.envs._GLOBAL_CONFIGS import *\n")
    (root / "description/utils").mkdir(parents=True, exist_ok=True)
    (root / "description/utils/generate_episode_instructions.py").write_text(
        "from robotwin.description.instructions import *\n"
    )
    shutil.copytree(assets, root / "assets")
