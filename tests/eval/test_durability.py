import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from helpers import assert_same_episodes, command, gone, served, serving, start, wait_until
from praxis_contracts import PraxisError, ServerUnreachable
from praxis_contracts.loading import import_policy
from praxis_eval import Run, compare
from praxis_eval.benchmark import Benchmark
from praxis_eval.sameness import departure
from toy_policies import Homing, Scripted


def arguments(out, env="slow-v0", policy="toy_policies:Homing", episodes=12):
    options = {"--policy": policy, "--out": out, "--episodes": episodes, "--workers": 2}
    return (
        "praxis-eval",
        "run",
        f"gym:toy_envs:{env}",
        *(x for pair in options.items() for x in pair),
    )


def lines(out):
    log = out / "episodes.jsonl"
    return log.read_text().splitlines() if log.exists() else []


def test_one_raising_episode_of_four_leaves_three_results_and_no_rate(tmp_path):
    unlucky = Benchmark("gym:toy_envs:raise-v0").episode("raise-v0", 2, seed=0)
    run = arguments(tmp_path, "raise-v0", episodes=4)
    assert "the arm fell off" in command(*run, code=1, env={"TOY_SEED": str(unlucky.seed)})
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["complete"], results["overall"]["success_rate"]) == (False, None)
    assert (results["overall"]["errors"], len(Run(tmp_path).scored())) == (1, 3)
    command(*run, env={"TOY_SEED": "none"})
    assert [json.loads(line)["id"] for line in lines(tmp_path)[4:]] == [unlucky.id]


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ("exit-v0", "exited (3) during or just after"),
        ("hang-v0", "timed out after 1 s during step"),
        ("hang-in-reset-v0", "timed out after 1 s during reset"),
        ("nan-v0", "'observation.state' is not finite"),
    ],
)
def test_a_broken_simulator_is_retried_once_and_then_named(play, env, cause):
    (record,) = play("random", env, episodes=1, timeout=1).episodes.values()
    assert record["status"] == "error"
    assert cause in record["error"]
    assert cause in record["retried_after"]


def test_a_retried_episode_equals_an_undisturbed_one(play, tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_FLAG", str(tmp_path / "crashed"))
    disturbed = play(Homing(), "once-v0", workers=1)
    assert sum(bool(record["retried_after"]) for record in disturbed.scored()) == 1
    assert_same_episodes(disturbed, play(Homing(), "once-v0"))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_no_process_and_resumes(play, tmp_path, stop):
    def hear():  # A shell's background jobs ignore Ctrl-C, and so would their children.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with start(*arguments(out := tmp_path / "stopped"), preexec_fn=hear) as process:
        wait_until(lambda: lines(out))
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert workers and process.returncode
    wait_until(lambda: gone(workers))
    kept = lines(out)
    assert len(kept) < 12
    assert not json.loads((out / "results.json").read_text())["complete"]
    with (out / "episodes.jsonl").open("a") as log:
        log.write('{"id": "cut sho')
    command(*arguments(out))
    assert lines(out)[: len(kept)] == kept
    assert len(lines(out)) == 12
    if stop == signal.SIGKILL:
        assert_same_episodes(Run(out), play(Homing(), "slow-v0", episodes=12, workers=3))


def test_a_second_process_on_a_folder_is_refused(tmp_path):
    with start(*arguments(tmp_path, "hang-v0")) as first:
        wait_until((tmp_path / "run.json").exists)
        refusal = command(*arguments(tmp_path, "hang-v0"), code=2)
        first.terminate()
    assert "another process" in refusal


@pytest.mark.parametrize("change", [{"seed": 1}, {"execute": 2}, {"max_steps": 5}, {"episodes": 5}])
def test_other_settings_on_a_used_folder_are_refused(play, change):
    run = play(Homing())
    before = lines(run.folder)
    with pytest.raises(PraxisError, match=f"other settings: .*{next(iter(change))}"):
        play(Homing(), out=run.folder, **change)
    assert lines(run.folder) == before


def test_an_edited_or_unidentified_policy_does_not_resume(play, tmp_path):
    code = "from toy_policies import Homing\nclass P(Homing):\n identity = None\nmade = P({})\n"
    (file := tmp_path / "my policy.py").write_text(code.format(4))
    run = play(f"{file}:made")
    assert play(f"{file}:made", out=run.folder, workers=1, timeout=5).complete
    file.write_text(code.format(5))
    with pytest.raises(PraxisError, match="policy was"):
        play(f"{file}:made", out=run.folder)
    anonymous = Homing()
    anonymous.identity = None
    with pytest.raises(PraxisError, match="`identity`"):
        play(anonymous, out=play(anonymous).folder)


WEIGHTED = """
from pathlib import Path
import numpy as np
from toy_policies import Homing

class P(Homing):
    identity = None
    gain = float(Path(__file__).with_suffix(".txt").read_text())

    def act(self, *arguments, **more):
        return self.gain * super().act(*arguments, **more)
"""


@pytest.mark.parametrize("remote", [False, True])
def test_new_weights_under_the_same_code_do_not_keep_the_old_episodes(play, tmp_path, remote):
    def run(gain):
        file.with_suffix(".txt").write_text(str(gain))
        if not remote:
            return play(f"{file}:P", out=out, episodes=6)
        policy, identity = import_policy(f"{file}:P")
        with served(policy, identity=identity) as server:
            return play(server.address, out=out, episodes=6)

    (file := tmp_path / "weighted.py").write_text(WEIGHTED)
    out = tmp_path / "run"
    run(0.9)
    whole = lines(out)
    for kept in (whole, whole[:2]):
        (out / "episodes.jsonl").write_text("\n".join(kept) + "\n")
        with pytest.raises(PraxisError, match="acts differently at step 0"):
            run(0.89)
        assert lines(out) == kept
    assert run(0.9).complete
    assert sorted(lines(out)) == sorted(whole)


def test_a_comparison_names_new_weights_under_the_same_code(play, tmp_path):
    (file := tmp_path / "weighted.py").write_text(WEIGHTED)
    runs = []
    for gain in ("0.9", "0.9", "0.5"):
        file.with_suffix(".txt").write_text(gain)
        runs.append(play(f"{file}:P"))
    assert [compare(runs[0], other)["changed"] for other in runs[1:]] == [[], ["policy"]]


def test_a_policy_with_unseeded_noise_resumes_as_its_error_says(play, tmp_path):
    (file := tmp_path / "noisy.py").write_text(WEIGHTED.replace("self.gain", "np.random.rand()"))
    file.with_suffix(".txt").write_text("1")
    out = play(f"{file}:P").folder
    with pytest.raises(PraxisError, match="does not repeat") as refusal:
        play(f"{file}:P", out=out)
    advice = str(refusal.value).partition("the attribute ")[2].removesuffix(".")
    file.write_text(file.read_text().replace("identity = None", advice))
    assert play(f"{file}:P", out=out).complete


@pytest.mark.parametrize(
    ("now", "step"),
    [
        ([0, 0.5, 1], None),
        ([0, 0.500001, -1], None),
        ([0, 0.5, 0.99], 2),
        ([0, 0.5], 2),
    ],
)
def test_only_a_difference_that_began_as_rounding_is_forgiven(now, step):
    assert departure(np.array([[0], [0.5], [1]]), np.array(now)[:, None]) == step


def test_local_and_remote_runs_agree_also_with_two_clients_at_once(play, tmp_path):
    local = play(Homing(), "slow-v0", episodes=6)
    with (
        serving("praxis-eval", "serve", "toy_policies:Homing") as address,
        ThreadPoolExecutor(2) as threads,
    ):
        clients = [arguments(tmp_path / name, policy=address, episodes=6) for name in "ab"]
        list(threads.map(lambda client: command(*client), clients))
    for name in "ab":
        assert_same_episodes(local, Run(tmp_path / name))
        assert Run(tmp_path / name).info["policy"] == "homing"


def test_a_server_that_dies_stops_the_run_and_scores_nothing_falsely(play, tmp_path):
    def reply(seen, name):
        if len(policy.seen) == 3:
            server.stop()
        return [[0, 0]] * 20

    with served(policy := Scripted(reply)) as server, pytest.raises(ServerUnreachable):
        play(server.address, episodes=8, workers=1, timeout=1, out=tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["complete"], results["overall"]["episodes"]) == (False, 3)


def test_memory_is_flat_over_a_thousand_episodes(tmp_path):
    def memory():
        return [p.memory_info().rss / 2**20 for p in [main, *main.children()]]

    with start(*arguments(tmp_path, "Seen-v0", episodes=3000)) as process:
        main = psutil.Process(process.pid)
        wait_until(lambda: len(lines(tmp_path)) > 100)
        early = memory()
        wait_until(lambda: len(lines(tmp_path)) > 1100, 300)
        late = memory()
        process.terminate()
    assert all(after - before < 5 for before, after in zip(early, late, strict=True))


def test_an_edited_plugin_driver_does_not_resume_and_is_named_in_a_comparison(
    example_plugins, tmp_path
):
    plugins = shutil.copytree(example_plugins["PYTHONPATH"], tmp_path / "plugins")
    options = {"env": {"PYTHONPATH": str(plugins)}, "cwd": tmp_path}
    run = "praxis-eval", "run", "reach", "--policy", "expert", "--episodes", 1, "--out"
    command(*run, "a", **options)
    driver = plugins / "praxis_example/reach.py"
    driver.write_text(driver.read_text().replace("0.1 * action", "0.001 * action"))
    assert "versions.driver was" in command(*run, "a", code=2, **options)
    command(*run, "b", **options)
    assert "versions.driver" in command("praxis-eval", "compare", "a", "b", code=2, **options)
