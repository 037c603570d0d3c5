"""The LeRobot policy type `praxis_cell`. LeRobot finds its parts by these files' names."""

from praxis_vla.lerobot_cell.configuration_praxis_cell import PraxisCellConfig

__all__ = ["PraxisCellConfig"]
