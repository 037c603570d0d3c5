"""bOAT: OAT whose registers come in blocks, so that a block can be generated in one pass."""

import itertools

from pydantic import Field, PositiveInt, field_validator

from praxis_vla.codecs import Properties
from praxis_vla.codecs.oat import OAT, OrderedConfig


class BlockOATConfig(OrderedConfig):
    blocks: tuple[PositiveInt, ...] = Field((1, 1, 2, 4, 8), min_length=1)

    @field_validator("blocks")
    @classmethod
    def _never_shrink(cls, blocks: tuple[int, ...]) -> tuple[int, ...]:
        if list(blocks) != sorted(blocks) or sum(blocks) > 256:
            raise ValueError("block sizes must not decrease, and may sum to at most 256.")
        return blocks

    def properties(self, horizon: int, dim: int) -> Properties:
        cuts = list(itertools.accumulate(self.blocks))
        return self.ordered(cuts, blocks=self.blocks, blocks_required=True)


class BlockOAT(OAT):
    config_type = BlockOATConfig
