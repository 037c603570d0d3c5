"""The worked example, and the mistakes that authors of plugins make."""

import shutil

import pytest
import torch
import transformers

from cells import write_study
from helpers import command
from praxis_contracts import ContractError, PraxisError
from praxis_vla.backbones import BACKBONES
from praxis_vla.backbones.conformance import check_backbone
from praxis_vla.backbones.smolvlm import SmolVLM, SmolVLMConfig
from praxis_vla.codecs.bin import Bin
from praxis_vla.codecs.conformance import check_codec
from praxis_vla.study import stages

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "head_dim": 16}
SIZES |= {"num_key_value_heads": 2, "num_hidden_layers": 2, "vocab_size": 260}


def test_the_example_plugins_conform_and_run_a_study(example_plugins, tmp_path):
    checks = """
from praxis_eval.drivers.conformance import check_driver
from praxis_vla.backbones.conformance import check_backbone
from praxis_vla.codecs.conformance import check_codec
from praxis_vla.objectives.conformance import check_objective
check_driver("reach")
check_backbone("idefics3")
check_backbone("scratch")
check_codec("keyframes")
check_objective("regression")
"""
    command("python", "-c", checks, env=example_plugins)
    file = write_study(
        tmp_path / "study.yaml",
        None,
        data={"dataset": [], "collect": {"benchmark": "reach"}},
        cell={"codec": "keyframes", "backbone": "idefics3"},
        eval={"benchmark": "reach"},
        vary={"cell.objective": ["bar", "regression"], "cell.backbone": ["idefics3", "scratch"]},
    )
    shown = command(
        "praxis-vla", "run", file, "--out", tmp_path / "out", "--smoke", env=example_plugins
    )
    assert "regression-idefics3" in shown and "bar-keyframes-scratch" in shown
    assert shown.splitlines()[-1] == f"Report: {tmp_path / 'out/report.html'}"


def test_a_camera_that_never_updates_does_not_conform(example_plugins, tmp_path):
    plugins = shutil.copytree(example_plugins["PYTHONPATH"], tmp_path / "plugins")
    driver = plugins / "praxis_example/reach.py"
    frozen = driver.read_text().replace("self.dots.items()", "self.start.items()")
    said = '        return f"touch'
    driver.write_text(frozen.replace(said, f"        self.start = dict(self.dots)\n{said}"))
    checks = """
import pytest
from praxis_contracts import ContractError
from praxis_eval.drivers.conformance import check_driver
with pytest.raises(ContractError, match="no picture changes"):
    check_driver("reach")
check_driver("reach", still=True)
"""
    command("python", "-c", checks, env={"PYTHONPATH": str(plugins)})


class MirrorConfig(SmolVLMConfig):
    mirror: bool = False
    unused: int = 0


class Mirror(SmolVLM):
    config_type = MirrorConfig

    def see(self, pixels):
        return super().see(-pixels if self.config.mirror else pixels)


@pytest.fixture
def plugin(monkeypatch):
    """Puts a class in the place of `smolvlm`."""
    return lambda kind: monkeypatch.setattr(BACKBONES, "load", lambda name: kind)


def test_a_backbones_own_setting_gets_its_own_features_and_an_idle_one_is_named(plugin, study):
    plugin(Mirror)
    results = study(sweeps={"cell.backbone.mirror": [True], "cell.backbone.unused": [1]})
    (note,) = [note for note in results["notes"] if "very same weights" in note]
    assert "cell.backbone.unused had no effect" in note


def test_features_of_another_tower_are_refused(plugin, study):
    class Unseeded(SmolVLM):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.model.connector.modality_projection.proj.reset_parameters()

    plugin(Unseeded)
    with pytest.raises(ContractError, match="depends on the seed"):
        check_backbone("smolvlm")
    assert "does not give the features that were cached" in study()["cells"][0]["error"]


def test_code_that_a_plugin_inherits_counts_as_its_own(plugin, study, monkeypatch):
    plugin(Mirror)
    study()
    real, changed = stages.code_fingerprint, "praxis_vla.backbones.stock"
    monkeypatch.setattr(stages, "code_fingerprint", lambda c: real(c) * (c.__module__ != changed))
    assert {"features", "train"} <= {s["kind"] for s in study()["stages"] if not s["reused"]}


def with_language_model(**text):
    class Other(SmolVLM):
        def tiny_config(self):
            config = super().tiny_config()
            config.text_config = transformers.AutoConfig.for_model(**SIZES, **text)
            return config

    return Other(SmolVLMConfig().smoke(), 3).eval()


@torch.no_grad()
def test_a_window_that_only_the_config_states_is_kept():
    backbone = with_language_model(model_type="mistral", sliding_window=12)
    prefix = backbone.embed(torch.randn(1, 1, 4, 32), ["well beyond the window"], torch.ones(1, 3))
    stock = backbone.text(inputs_embeds=prefix.embeddings).last_hidden_state
    torch.testing.assert_close(backbone.text.norm(backbone(prefix).layers[-1]), stock)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ({"model_type": "granite", "embedding_multiplier": 12.0}, "would compute another model"),
        ({"model_type": "gemma3_text"}, "would compute another model"),
        ({"model_type": "gemma2"}, "soft_caps"),
    ],
)
def test_a_language_model_that_would_be_computed_wrongly_is_refused(text, message):
    with pytest.raises(PraxisError, match=message):
        with_language_model(**text)


@pytest.mark.parametrize(
    ("decode", "message"),
    [
        (lambda self, tokens: torch.zeros(len(tokens), 16, 3), "no better than their mean"),
        (lambda self, tokens: self.nothing, "it raised AttributeError"),
    ],
)
def test_a_broken_codec_does_not_conform(monkeypatch, decode, message):
    monkeypatch.setattr(Bin, "decode", decode)
    with pytest.raises(ContractError, match=message):
        check_codec("bin")
