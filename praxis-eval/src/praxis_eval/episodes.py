"""An episode is a value: the same five fields always give the same start."""

from dataclasses import dataclass

from praxis_contracts.fingerprints import fingerprint

COLLECTION_SEEDS = 2**30


@dataclass(frozen=True)
class Episode:
    benchmark: str
    protocol: str
    task: str
    index: int
    seed: int
    """The very integer that the simulator is given."""

    @property
    def id(self) -> str:
        return f"{self.benchmark}/{self.protocol}/{self.task}/{self.index}/{self.seed}"

    @property
    def collected(self) -> bool:
        """It is a demonstration to train on, and no test."""
        return self.seed >= COLLECTION_SEEDS


def simulator_seed(benchmark: str, task: str, index: int, seed: int, *, collect: bool) -> int:
    """Evaluation takes seeds below 2³⁰ and collection those above, so they never overlap.

    The protocol has no part in it, so that two protocols can be compared on the same starts.
    """
    first = int(fingerprint([benchmark, task, seed]), 16)
    return (first + index) % COLLECTION_SEEDS + COLLECTION_SEEDS * collect
