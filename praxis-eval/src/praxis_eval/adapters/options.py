"""What a foreign policy does not say itself: `lerobot:PATH?convention=x&camera.top=corner2`."""

from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import parse_qsl

from praxis_contracts.errors import PraxisError, choose


@dataclass(frozen=True)
class Options:
    target: str
    values: dict[str, str]
    cameras: dict[str, str]
    """From the policy's name for a camera to the benchmark's."""

    @classmethod
    def of(cls, reference: str, valid: Iterable[str]) -> "Options":
        target, _, query = reference.partition(":")[2].partition("?")
        values: dict[str, str] = {}
        cameras: dict[str, str] = {}
        for key, value in parse_qsl(query, keep_blank_values=True):
            if key.casefold().startswith("camera."):
                group, name = cameras, key.partition(".")[2]
            else:
                group, name = values, choose("option", key, [*valid, "camera.NAME"])
            if name in group or not value:
                raise PraxisError(f"in {reference}, give {key} one value, as in {key}=VALUE.")
            group[name] = value
        return cls(target, values, cameras)
