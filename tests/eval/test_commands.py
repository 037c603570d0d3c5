import json
import shutil

import av
import numpy as np
import pytest
import scipy.stats

from helpers import command
from praxis_contracts import PraxisError
from praxis_eval import Run, compare
from toy_policies import Homing, Scripted


def test_compare_pairs_episodes(play):
    a, b = play("random", episodes=30), play(Homing(), episodes=30)
    result = json.loads(command("praxis-eval", "compare", a.folder, b.folder, "--json"))
    solved = [{r["id"] for r in run.scored() if r["status"] == "success"} for run in (a, b)]
    gained, lost = len(solved[1] - solved[0]), len(solved[0] - solved[1])
    assert result["difference"] == pytest.approx((gained - lost) / 30)
    assert result["p_value"] == pytest.approx(scipy.stats.binomtest(gained, gained + lost).pvalue)
    assert (result["pairs"], result["changed"]) == (30, ["policy", "execute"])
    assert "better" in command("praxis-eval", "compare", a.folder, b.folder)
    command("praxis-eval", "report", a.folder, b.folder)
    assert "Verdicts" in (a.folder / "report.html").read_text()


def test_a_setting_that_moves_scores_is_named(play):
    base = play(Homing())
    assert compare(base, play(Homing(), execute=2))["changed"] == ["execute"]
    for name, options in {
        "max_steps": {"max_steps": 5},
        "success": {"settings": {"success": "last"}},
    }.items():
        other = play(Homing(), **options)
        with pytest.raises(PraxisError, match=f"--axis {name}"):
            compare(base, other)
        assert compare(base, other, [name])["changed"] == [name]
    with pytest.raises(PraxisError, match=r"different episodes.*seed \(0 and 1\)"):
        compare(base, play(Homing(), seed=1))


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('"rate_hz": null', '"rate_hz": 10', "control_rate"),
        ('"gymnasium": "', '"gymnasium": "9', "versions.gymnasium"),
    ],
)
def test_another_rate_or_simulator_version_is_refused(play, tmp_path, old, new, named):
    run = play("random", episodes=1)
    copy = shutil.copytree(run.folder, tmp_path / "copy")
    (copy / "run.json").write_text((copy / "run.json").read_text().replace(old, new))
    with pytest.raises(PraxisError, match=named):
        compare(run, copy)


def test_damaged_incomplete_and_newer_records_are_refused(play):
    run = play("random")
    log, info = run.folder / "episodes.jsonl", run.folder / "run.json"
    first, *rest = log.read_text().splitlines(keepends=True)
    log.write_text("".join(rest))
    with pytest.raises(PraxisError, match="incomplete"):
        compare(run.folder, run.folder)
    log.write_text("".join([first[:20] + "\n", *rest]))
    with pytest.raises(PraxisError, match="line 1, is damaged"):
        Run(run.folder)
    info.write_text(info.read_text().replace('"format_version": 1', '"format_version": 9'))
    with pytest.raises(PraxisError, match="Upgrade Praxis"):
        Run(run.folder)


def test_replay_films_an_episode_and_notices_an_altered_one(play):
    run = play(Homing(), "Seen-v0", episodes=1, max_steps=9)
    (record,) = run.scored()
    assert "as recorded" in command("praxis-eval", "replay", run.folder, record["id"])
    with av.open(next(run.folder.glob("videos/*.mp4"))) as video:
        assert len(list(video.decode())) == record["steps"] + 1
    trace = run.trace(record["id"])
    trace["actions"][0] *= 0.5
    np.savez(next(run.folder.glob("traces/*.npz")), **trace)
    assert "not replay as recorded" in command(
        "praxis-eval", "replay", run.folder, record["id"], code=2
    )


def test_users_text_stays_text_in_the_report(play):
    policy = Homing()
    policy.identity = "<script>alert(1)</script>"
    page = (play(policy, episodes=1).folder / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("metawrld --policy expert", "Did you mean 'metaworld'"),
        ("metaworld --policy expert --tasks reach-v2", "Did you mean 'reach-v3'"),
        ("metaworld --policy expert --protocol drft", "Did you mean 'draft'"),
        ("metaworld --policy expert --set imagesize=3", "Did you mean 'image_size'"),
        ("metaworld --policy expert --episodes 0", "episodes"),
        ("metaworld --policy expret", "is not a policy"),
        ("metaworld --policy toy_policies:Homeing", "Did you mean 'Homing'"),
        ("libero --policy random --episodes 51", "50 start states"),
    ],
)
def test_bad_arguments_are_refused_with_the_fix(tmp_path, arguments, message):
    assert message in command("praxis-eval", "run", *arguments.split(), "--out", tmp_path, code=2)
    assert not (tmp_path / "run.json").exists()


def test_help_loads_nothing_heavy():
    code = "import sys, praxis_eval.cli; print(*sys.modules)"
    assert not {"torch", "scipy", "mujoco", "gymnasium"} & set(
        command("python", "-c", code).split()
    )


@pytest.mark.parametrize(("max_steps", "played"), [(None, 20), (30, 30)])
def test_the_recorded_limit_is_the_one_that_was_played(play, max_steps, played):
    run = play(Scripted(lambda *_: [[1, 1]] * 10), episodes=1, max_steps=max_steps)
    assert run.scored()[0]["steps"] == run.tasks["Point-v0"]["max_steps"] == played
