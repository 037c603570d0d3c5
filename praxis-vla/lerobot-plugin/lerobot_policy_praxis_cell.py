"""Importing it registers the policy type `praxis_cell` with LeRobot."""

import praxis_vla.lerobot_cell  # noqa: F401
