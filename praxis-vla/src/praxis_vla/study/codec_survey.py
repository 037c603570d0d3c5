"""Fit codecs on a dataset, and measure what each loses for the tokens that it spends."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from praxis_contracts import PraxisError
from praxis_contracts.storage import atomic, write_json
from praxis_eval.records import exclusive
from praxis_eval.report.page import write_page
from praxis_eval.report.plots import line_plot
from praxis_vla.checkpoint import load_codec
from praxis_vla.codecs import CODECS, PAD, Codec, CodecConfig
from praxis_vla.data.batches import fitting_chunks
from praxis_vla.data.config import DataConfig
from praxis_vla.sampling import spaced
from praxis_vla.settings import parse
from praxis_vla.study.cache import Cache
from praxis_vla.study.plan import read_plan
from praxis_vla.study.stages import Stages

_VERSION = 1
_MOST_CHUNKS = 4096
_RANDOM_SEQUENCES = 200


def choose_work(
    source: str, names: str | None, horizon: int | None, steps: int | None, validation: float | None
) -> tuple[DataConfig, list[CodecConfig], int]:
    """`survey`'s first arguments. A study file gives its data, its horizon and its own codecs."""
    data: dict[str, Any] = {"dataset": source, "validation": 0.1}
    own: list[Any] = []
    if Path(source).is_file():
        experiments = [point.experiment for point in read_plan(source).points]
        data, horizon = vars(experiments[0].data), horizon or experiments[0].cell.horizon
        own = [each.cell.as_trained().codec for each in experiments if each.cell.codec]
    chosen = [
        config
        for name in map(CODECS.resolve, names.split(",") if names else ())
        for config in [each for each in own if each.name == name] or [CODECS.parse(name)]
    ]
    configs = chosen or own or list(map(CODECS.parse, CODECS.names()))
    configs = [c.replace(steps=steps) if steps and hasattr(c, "steps") else c for c in configs]
    split = {} if validation is None else {"validation": validation}
    return (
        parse(DataConfig, data | split),
        list({repr(c): c for c in configs}.values()),
        horizon or 32,
    )


def survey(
    data: DataConfig, codecs: Sequence[CodecConfig], horizon: int, out: Path, seed: int = 0
) -> list[dict[str, Any]]:
    """It shares a study's cache if `out` is that study's folder."""
    with exclusive(out):
        stages = Stages(Cache(out / "cache"))
        corpus = stages.corpus(data)
        held_out = fitting_chunks(corpus, horizon, held_out=True)
        if not len(held_out):
            raise PraxisError("no episode is held out. Use more episodes, or raise --validation.")
        for config in codecs:
            config.properties(horizon, corpus.contract.action.dim)
        rows: list[dict[str, Any]] = []
        names = [config.name for config in codecs]
        for number, config in enumerate(codecs):
            folder = stages.codec(data, config, horizon, seed)
            codec, scaling = load_codec(folder)
            chunks = scaling(spaced(held_out, _MOST_CHUNKS))
            name = config.name + f" ({number + 1})" * (names.count(config.name) > 1)
            about = {
                "name": name,
                "settings": config.dump(),
                "folder": str(folder.relative_to(out)),
            }
            rows.append(about | measure(codec, chunks))
        write_json(out / "codecs.json", _VERSION, {"horizon": horizon, "codecs": rows})
        lines = {row["name"]: [[(p["tokens"], p["mse"]) for p in row["errors"]]] for row in rows}
        plot = line_plot(
            lines, "tokens for a chunk", "held-out error (MSE, normalized)", log_x=True
        )
        with atomic(out / "codecs.svg") as temporary:
            temporary.write_bytes(plot)
        values = {"codecs": rows, "plot": plot, "horizon": horizon, "chunks": len(chunks)}
        write_page(out / "codecs.html", "codecs.html", ("praxis_vla.study",), **values)
    return rows


@torch.no_grad()
def measure(codec: Codec, chunks: Tensor) -> dict[str, Any]:
    tokens, declared = codec.encode(chunks), codec.properties
    real = tokens != PAD
    errors = [
        {
            "tokens": float(real[:, :length].sum(1).float().mean()),
            "mse": float((codec.decode(tokens[:, :length]) - chunks).square().mean()),
        }
        for length in (*declared.prefixes, tokens.shape[1])
    ]
    # Each random sequence is as long as a real one, and is drawn with no mask.
    generator, decoded = torch.Generator().manual_seed(0), 0
    for row in torch.randint(len(tokens), (_RANDOM_SEQUENCES,), generator=generator):
        drawn = torch.randint(declared.vocabulary, (1, int(real[row].sum())), generator=generator)
        try:
            decoded += bool(codec.decode(drawn).isfinite().all())
        except ValueError:
            continue
    return {
        "errors": errors,
        "vocabulary": declared.vocabulary,
        "codebook_use": len(tokens[real].unique()) / declared.vocabulary,
        "random_decodes": decoded / _RANDOM_SEQUENCES,
    }
