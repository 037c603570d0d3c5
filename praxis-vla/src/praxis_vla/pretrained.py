"""Find and strictly load a transformers model, by Hub id or folder."""

import functools
from pathlib import Path
from typing import Any

from praxis_contracts.errors import PraxisError, describe
from praxis_contracts.fingerprints import files_fingerprint
from praxis_vla import hub

TINY = "tiny"
"""As a `model`: the real class at a tiny size, with random weights."""
_FILES = ("*.json", "*.safetensors", "*.txt", "*.model")
_snapshot = functools.cache(hub.snapshot)


def identify(model: str, revision: str | None) -> str:
    """The commit of a Hub model, or the hash of a folder's content."""
    if model == TINY:
        return TINY
    if (folder := Path(model).expanduser()).is_dir():
        return files_fingerprint(folder, [path for kind in _FILES for path in folder.glob(kind)])
    return _snapshot(model, revision, ("config.json",)).name


def locate(model: str, source: str) -> Path:
    """The folder with exactly the files that `identify` called `source`."""
    if not (folder := Path(model).expanduser()).is_dir():
        return _snapshot(model, source, _FILES)
    if identify(model, None) != source:
        raise PraxisError(
            f"the model in {folder} is not the one that this cell was trained on. Restore it, or "
            "set that `model` in the checkpoint's cell.json to a copy of the original."
        )
    return folder


def load(kind: Any, folder: Path, layers: int | None, attention: Any) -> Any:
    """The model with its first `layers` language layers. A missing weight is an error."""
    import torch
    from transformers import AutoConfig
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # It would list each weight of the layers that are left out.
    logging.disable_progress_bar()
    try:
        config = AutoConfig.from_pretrained(folder)
        if not isinstance(config, kind.config_class):
            raise PraxisError(f"{folder} holds a {config.model_type} model, not a {kind.__name__}.")
        keep_layers(config.get_text_config(), layers)
        model, report = kind.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            attn_implementation=attention,
            use_safetensors=True,
            output_loading_info=True,
        )
    except PraxisError:
        raise
    except Exception as error:
        raise PraxisError(f"cannot load the model in {folder}: {describe(error)}") from error
    finally:
        logging.set_verbosity(verbosity)
    if missing := sorted(report["missing_keys"]):
        raise PraxisError(
            f"{folder} lacks {len(missing)} weights, such as {missing[0]}. Get it anew."
        )
    return model


def keep_layers(text_config: Any, layers: int | None) -> None:
    if layers is None:
        return
    if layers > text_config.num_hidden_layers:
        raise PraxisError(
            f"`layers` is {layers}, and the backbone has only {text_config.num_hidden_layers}."
        )
    text_config.num_hidden_layers = layers
    if getattr(text_config, "layer_types", None):
        text_config.layer_types = text_config.layer_types[:layers]
