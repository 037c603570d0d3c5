"""Other people's policies, played on a study's episodes. They differ from a cell in everything."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from praxis_contracts import PraxisError, check_policy
from praxis_contracts.validation import spec_of
from praxis_eval.config import EvalConfig
from praxis_eval.policies import open_policy
from praxis_vla.settings import Settings
from praxis_vla.study.experiment import EvalEntry, benchmark_of


class Baseline(Settings):
    policy: str
    execute: int | None = Field(None, ge=1)
    """By default the evaluation's."""
    clip: bool = True
    """As a cell clips its own actions."""

    def beside(self, folder: Path) -> "Baseline":
        """With a path that lies beside the study file spelled out."""
        scheme = "lerobot:" * self.policy.startswith("lerobot:")
        path = self.policy.removeprefix(scheme).partition("?" if scheme else ":")[0]
        named = self.policy.casefold() in ("expert", "random")
        if path and not (named or Path(path).is_absolute()) and (folder / path).exists():
            return self.replace(policy=self.policy.replace(scheme, f"{scheme}{folder}/", 1))
        return self

    def check(self, name: str, entry: EvalEntry) -> None:
        benchmark = benchmark_of(entry)
        try:
            with open_policy(self.policy, EvalConfig(timeout=entry.timeout)) as (policy, _):
                check_policy(spec_of(policy), benchmark.driver.contract(entry.tasks[0]))
                if policy is None:
                    benchmark.require_expert(entry.tasks)
        except PraxisError as error:
            raise PraxisError(f"the baseline {name}: {error}") from None


Baselines = dict[
    str, Annotated[Baseline, BeforeValidator(lambda v: {"policy": v} if isinstance(v, str) else v)]
]
