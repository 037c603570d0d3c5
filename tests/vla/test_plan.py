import json

import pytest

from helpers import REPOSITORY, command
from praxis_contracts import PraxisError
from praxis_eval import stats
from praxis_vla import Cell
from praxis_vla.study.explain import describe_resolution, explain
from praxis_vla.study.plan import read_plan

BASE = """\
name: codecs
data:
  collect: {benchmark: metaworld, tasks: [drawer-open-v3, button-press-v3], episodes: 20}
cell: {objective: bar, codec: oat, backbone: smolvlm}
train: {steps: 600, learning_rate: 0.0001}
eval: {benchmark: metaworld, tasks: [drawer-open-v3, button-press-v3], episodes: 10}
"""


@pytest.fixture
def check(tmp_path):
    def explained(more="", old="", new=""):
        (tmp_path / "study.yaml").write_text(BASE.replace(old, new) + more)
        return explain(read_plan(tmp_path / "study.yaml"))

    return explained


def pairs(explained):
    return [(c["a"], c["b"]) for c in explained["comparisons"]]


def test_check_says_what_is_changed_forced_and_fixed(check):
    found = check("vary:\n  cell.codec: [bin, fast, oat]\n")
    assert found["changed"] == {"cell.codec": ["bin", "fast", "oat"]}
    assert pairs(found) == [
        ("bar-oat-smolvlm", "bar-bin-smolvlm"),
        ("bar-oat-smolvlm", "bar-fast-smolvlm"),
    ]
    assert found["comparisons"][0]["forced"]["tokens for a chunk"] == [8, 128]
    assert found["fixed"]["train.steps"] == 600
    assert not any(path.startswith("cell.codec") for path in found["fixed"])


def test_fm_forces_no_codec_duplicates_merge_and_impossible_points_are_listed(check):
    found = check("vary: {cell.objective: [bar, fm], cell.codec: [oat, bin, none]}")
    assert [cell["name"] for cell in found["cells"]] == [
        "bar-oat-smolvlm",
        "bar-bin-smolvlm",
        "fm-smolvlm",
    ]
    assert [each["point"] for each in found["skipped"]] == ["cell.objective: bar, cell.codec: none"]
    assert found["comparisons"][0]["forced"]["cell.codec"] == ["oat", "none"]
    assert len(pairs(found)) == 3


def test_in_a_grid_only_neighbours_are_compared(check):
    found = check("vary: {cell.codec: [oat, bin], train.steps: [300, 600]}")
    oat, other = "bar-oat-smolvlm", "bar-bin-smolvlm"
    short = "+steps=300"
    assert set(pairs(found)) == {
        (oat, other),
        (oat + short, other + short),
        (oat, oat + short),
        (other, other + short),
    }


def test_sweeps_share_the_base_and_members_keep_its_shared_settings(check):
    sweeps = """\
sweeps:
  eyes: {cell.blind: [true]}
  model: {cell.backbone: [qwen3-vl]}
  cell.codec.stop_after: [1, 3]
"""
    found = check(
        sweeps, "backbone: smolvlm", "backbone: {name: smolvlm, layers: 3, revision: abc}"
    )
    base = "bar-oat-smolvlm"
    assert pairs(found) == [
        (base, f"{base}+blind=true"),
        (base, "bar-oat-qwen3-vl"),
        (base, f"{base}+stop_after=1"),
    ]
    assert found["fixed"]["cell.backbone.layers"] == 3
    assert {"processor", "cell.backbone.model", "cell.backbone.revision"} <= set(
        found["comparisons"][1]["forced"]
    )
    assert "cannot stop after 3" in found["skipped"][0]["reason"]


@pytest.mark.parametrize(
    ("more", "old", "new", "message"),
    [
        ("seed: 1", "", "", r"line 7: seed: unknown key 'seed'. Did you mean 'seeds'"),
        ("", "steps", "stesp", r"line 5: train.stesp: .*Did you mean 'steps'"),
        ("", "oat", "oats", r"line 4: cell.codec.*Did you mean 'oat'"),
        ("", "codec: oat", "codec: {name: oat, token: 4}", r"line 4: .*Did you mean 'tokens'"),
        ("", "bar", "fm", r"line 4: cell: .*cannot use the codec oat"),
        ("", "codec: oat", "codec: none", r"line 4: cell: .*needs a codec"),
        ("", "bar, codec: oat", "{name: bar, schedule: 4}, codec: fast", "must be token-wise"),
        ("", "bar, codec: oat", "{name: bar, schedule: 4}, codec: boat", "trained for the blocks"),
        (
            "",
            "bar, codec: oat, backbone: smolvlm",
            "ki, codec: oat, backbone: {name: smolvlm, tune: frozen}",
            "only FM",
        ),
        ("train: {}", "", "", r"line 7: train: duplicate key 'train', first on line 5"),
        ("", "steps: 600", "steps: 600, Steps: 5", r"line 5: .*duplicate key"),
        (
            "",
            "v3], episodes: 10",
            "v2], episodes: 10",
            r"line 6: eval.tasks: .*Did you mean 'button-press-v3'",
        ),
        ("", "600", "true", "not a switch"),
        ("", "0.0001", ".nan", "line 5: train.learning_rate: .*finite"),
        ("vary:\n  cell.codec:\n  - bin\n  - fats", "", "", r"line 10: .*Did you mean 'fast'"),
        ("vary:\n  cell.codex: [bin]", "", "", r"line 8: .*Did you mean 'codec'"),
        ("vary:\n  train.steps: [5, -1]", "", "", r"line 8: vary.train.steps\[1\]: .*greater"),
        ("vary: {eval.seed: [0, 1]}", "", "", "same episodes"),
        ("vary: {train.save_every: [1, 2]}", "", "", "change no result"),
        ("seeds: [1, 1]", "", "", "counted twice"),
        ("", "episodes: 10", "episodes: 10, execute: 33", "only cell.horizon = 32"),
        ("\tx: 1", "", "", "line 7: this is not valid YAML"),
        ("x: !!python/name:os.system", "", "", "not valid YAML"),
        ("x: " + "[" * 5000, "", "", "levels"),
        ("x: &x [*x]", "", "", "levels"),
        (
            "".join(f"k{i}: &k{i} [{f'*k{i - 1},' * 9 if i else 0}]\n" for i in range(12)),
            "",
            "",
            "200,000 values",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_study_is_refused_with_the_place_and_the_fix(check, more, old, new, message):
    with pytest.raises(PraxisError, match=message):
        check(more, old, new)


@pytest.mark.parametrize(
    "saved",
    [
        BASE.encode("utf-8-sig"),
        BASE.encode("utf-16"),
        BASE.replace("\n", "\r\n").encode(),
        BASE.replace("0.0001", "1e-4").replace("600", "6e2").encode(),
        BASE.upper().replace("CODECS", "codecs").encode(),
    ],
    ids=["bom", "utf-16", "crlf", "exponents", "capitals"],
)
def test_a_file_as_people_save_it_gives_the_clean_files_plan(check, tmp_path, saved):
    (tmp_path / "saved.yaml").write_bytes(saved)
    assert explain(read_plan(tmp_path / "saved.yaml")) == check()


def test_help_loads_nothing_heavy():
    loaded = command("python", "-c", "import sys, praxis_vla.cli; print(*sys.modules)").split()
    assert not {"torch", "scipy", "mujoco", "gymnasium"} & set(loaded)


def test_there_are_39_cells():
    cells = json.loads(command("praxis-vla", "cells", "--json"))
    assert len({cell["name"] for cell in cells}) == 39
    assert {
        "name": "fm-qwen3-vl",
        "objective": "fm",
        "codec": "none",
        "backbone": "qwen3-vl",
    } in cells
    assert Cell("BAR", {"name": "oat", "tokens": 4}, "smolvlm").codec.tokens == 4
    with pytest.raises(PraxisError, match="cannot use the codec"):
        Cell("fm", "oat", "smolvlm")


@pytest.mark.parametrize(
    "file", sorted(REPOSITORY.glob("studies/*.yaml")), ids=lambda file: file.stem
)
def test_the_shipped_studies_are_valid(file, tmp_path, monkeypatch):
    (tmp_path / "robotwin-demos").mkdir()
    monkeypatch.chdir(tmp_path)
    plan = read_plan(file)
    assert plan.comparisons
    assert not plan.skipped


def test_check_loads_no_model_and_downloads_nothing(tmp_path):
    code = "import sys; from praxis_vla.cli import check; check(sys.argv[1]); print(*sys.modules)"
    shown = command("python", "-c", code, REPOSITORY / "studies/quickstart.yaml")
    assert {"Changed", "Forced", "fixed"} <= set(shown.split())
    assert not {"transformers", "huggingface_hub", "mujoco", "lerobot"} & set(shown.split())


def test_check_sizes_each_sweep_by_its_own_comparisons():
    shown = command("praxis-vla", "check", REPOSITORY / "studies/reference.yaml", "--json")
    families = {family["sweep"]: family for family in json.loads(shown)["resolution"]}
    for sweep, size in {"vision": 1, "codec": 3, "objective": 2}.items():
        assert families[sweep]["difference"] == stats.resolvable(3, 60, 0.05 / size)
    assert describe_resolution(families["vision"]) == (
        "vision, on metaworld: 3 × 60 episodes reliably resolve about 30 points or more; "
        "5 seeds would resolve 16."
    )
