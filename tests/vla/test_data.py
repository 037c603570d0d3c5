import itertools
import shutil

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import toy_data
from cells import noise, write_study
from helpers import REPOSITORY, command
from praxis_contracts import PraxisError
from praxis_vla.data.batches import augmented, batch_rows
from praxis_vla.data.config import DataConfig
from praxis_vla.data.corpus import Corpus
from praxis_vla.normalization import Normalizer
from praxis_vla.study.cache import Cache
from praxis_vla.study.data_checks import check_data
from praxis_vla.study.plan import read_plan
from praxis_vla.study.stages import Stages

V21 = REPOSITORY / "tests/stored/lerobot-v2.1"


@pytest.fixture(params=["v3", "v2.1"])
def either(request, dataset, tmp_path):
    return shutil.copytree(dataset if request.param == "v3" else V21, tmp_path / "copy")


def corpus_of(*sources, **settings):
    listed = [source | {"path": str(source["path"])} for source in sources]
    config = DataConfig.model_validate({"dataset": listed, "validation": 0, **settings})
    return Corpus(config, config.dataset)


def rewrite(root, episode, change):
    """Replace the table that holds `episode` by `change(rows, which of them are its own)`."""
    for path in root.glob("data/*/*.parquet"):
        table = pq.read_table(path)
        if (own := table["episode_index"].to_numpy() == episode).any():
            pq.write_table(change(table, own), path)


def test_a_subset_reads_its_own_rows_and_chunks_stay_in_their_episode(either):
    corpus = corpus_of({"path": either, "episodes": [1, 3]}, stride=5)
    chunks = np.rint(1000 * corpus.chunks(corpus.pictured, 3)[..., 0]).tolist()
    assert chunks == [
        [100, 101, 102],
        [105, 106, 107],
        [110, 111, 111],
        [300, 301, 302],
        [305, 306, 307],
    ]
    assert {corpus.instructions[task] for task in corpus.tasks} == {"go right"}
    counters, fronts = zip(*corpus.pictures(), strict=True)
    assert np.mean(counters, axis=(1, 2, 3)) == pytest.approx([50, 70, 90, 150, 170], abs=1.9)
    np.testing.assert_array_equal(fronts, [toy_data.FOUR_COLOURS] * 5)
    dropping = corpus_of({"path": either, "tasks": "Go right"}, stride=5, tail="drop")
    assert dropping.states[dropping.starts(dropping.pictured, 3)].tolist() == [
        [1, 0],
        [1, 5],
        [3, 0],
        [3, 5],
    ]


def test_video_frames_equal_lerobots_own_and_keep_their_colours(tmp_path):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    cameras = ["observation.images.counter", "observation.images.front"]
    root = toy_data.write(tmp_path / "video", videos=cameras, lengths=(5, 6))
    stock = LeRobotDataset("local/toy", root, video_backend="pyav")
    for row, pictures in enumerate(corpus_of({"path": root}).pictures()):
        for key, picture in zip(cameras, pictures, strict=True):
            np.testing.assert_array_equal(picture, (stock[row][key] * 255).round().permute(1, 2, 0))
    assert row == 10
    assert np.abs(pictures[1].astype(int) - toy_data.FOUR_COLOURS).mean() < 8


def test_a_hub_dataset_is_read_from_the_hubs_cache(tmp_path):
    repository = tmp_path / "hub" / "datasets--lab--toy"
    shutil.copytree(V21, repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("a" * 40)
    env = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    fit = "praxis-vla", "codec", "--codecs", "bin,fast", "--horizon", 4, "--out", tmp_path / "out"
    file = write_study(tmp_path / "study.yaml", "lab/toy")
    assert "held-out MSE" in command(*fit, file, env=env)
    assert "the Hub does not answer" in command(*fit, "lab/other", env=env, code=2)


def test_nan_actions_are_refused_naming_the_episode(either):
    def poison(table, own):
        actions = np.array(table["action"].to_pylist())
        actions[np.flatnonzero(own)[4], 1] = np.nan
        return table.set_column(
            table.column_names.index("action"), "action", pa.array(list(actions))
        )

    rewrite(either, 2, poison)
    with pytest.raises(PraxisError, match=r"episode 2: dimension 1 of 'action' is NaN in frame 4"):
        corpus_of({"path": either})
    assert len(corpus_of({"path": either, "episodes": [0, 1]}).episodes) == 2


def test_missing_frames_videos_and_cameras_are_refused_naming_the_episode(either):
    video = sorted(either.glob("videos/**/*.mp4"))[0]
    video.write_bytes(video.read_bytes()[:300])
    with pytest.raises(PraxisError, match=r"episode 0: the camera .*counter' cannot be read"):
        list(corpus_of({"path": either}).pictures())
    video.unlink()
    with pytest.raises(PraxisError, match=r"episode 0: its video .* is missing"):
        corpus_of({"path": either})
    front = {"path": either, "cameras": {"front": "front"}}
    rewrite(either, 3, lambda table, own: table.slice(0, len(table) - 1))
    with pytest.raises(PraxisError, match="episode 3: its 9 rows are not its 10 frames"):
        corpus_of(front)
    rewrite(either, 1, lambda table, own: table.drop_columns("observation.images.front"))
    with pytest.raises(PraxisError, match=r"episode 1: .* lacks 'observation.images.front'"):
        corpus_of(front | {"episodes": 1})


def test_weights_set_each_datasets_share_and_a_pass_has_each_row_once(dataset):
    mixed = corpus_of(
        {"path": dataset, "episodes": 0, "weight": 3},
        {"path": V21, "episodes": [1, 2], "weight": 1},
    )
    rows = np.concatenate(list(itertools.islice(batch_rows(mixed, 4, 50, seed=0), 80)))
    assert np.mean(mixed.states[rows, 0] == 0) == pytest.approx(0.75, abs=0.02)
    assert sorted(next(batch_rows(corpus_of({"path": dataset}), 4, 38, seed=0))) == list(range(38))
    with pytest.raises(PraxisError, match="Mixed datasets must agree"):
        corpus_of({"path": dataset}, {"path": V21, "cameras": {"front": "front"}})


@pytest.mark.parametrize("method", ["quantile", "min-max", "mean-std"])
def test_awkward_columns_stay_bounded_and_round_trip(method):
    generator = np.random.default_rng(0)
    columns = [np.full(1000, 0.7), np.arange(1000) % 200 == 0, 5 + generator.random(1000) / 1000]
    values = np.float32([*columns, generator.standard_cauchy(1000)]).T
    scaling = Normalizer.fit(values, method)
    scaled = scaling(torch.from_numpy(values))
    assert scaled.abs().max() <= 10
    np.testing.assert_allclose(scaling.invert(scaled), values, rtol=1e-5, atol=1e-4)


def test_statistics_come_from_the_training_frames_and_open_no_video(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(av, "open", None)
    experiment = read_plan(write_study(tmp_path / "study.yaml", dataset)).points[0].experiment
    stages = Stages(Cache(tmp_path))
    stages.codec(experiment.data, experiment.cell.codec, 4, seed=0)
    (held,) = np.flatnonzero(stages.corpus(experiment.data).held_out)
    frames = [
        (e, f) for e, length in enumerate(toy_data.LENGTHS) for f in range(length) if e != held
    ]
    quantiles = np.quantile(
        [toy_data.numbered(*at)["action"] for at in frames], [0.01, 0.99], axis=0
    )
    scaled = stages.scaling(experiment.data)[1]["actions"](torch.tensor(quantiles))
    np.testing.assert_allclose(scaled, [[-1, -1], [1, 1]], atol=1e-5)


def test_augmentation_is_mild_and_belongs_to_the_row():
    images = torch.from_numpy(toy_data.FOUR_COLOURS).expand(2, -1, -1, -1)
    both = augmented(images, noise(2))
    assert both[:1].equal(augmented(images[:1], noise(1)))
    assert not both[0].equal(both[1])
    assert both[:, 5, [5, -5]].argmax(-1).tolist() == [[0, 1]] * 2


def test_data_is_checked_against_the_benchmark(dataset, tmp_path):
    def check(source, **changes):
        data = {"dataset": {"path": str(dataset), **source}}
        return check_data(
            read_plan(write_study(tmp_path / "study.yaml", dataset, data=data, **changes))
        )[0]

    with pytest.raises(PraxisError, match=r"camera 'counter'.*state size is 2.*action size is 2"):
        check({}, eval={"benchmark": "metaworld"})
    with pytest.raises(PraxisError, match="convention is 'joints'"):
        check({"convention": "joints"})
    with pytest.raises(PraxisError, match=r"unknown camera 'frnt'. Did you mean 'front'"):
        check({"cameras": {"frnt": "front"}})
    with pytest.raises(
        PraxisError, match=r"episode 0: action dimension 1 .* is 2, .* takes -1 to 1"
    ):
        check({"action_key": "observation.state", "episodes": 0})
    assert check({"cameras": {"observation.images.front": "front"}}) == []


def test_another_gripper_convention_and_unseen_instructions_are_found(tmp_path):
    def frame(episode, step):
        return {
            "action": np.float32([0.1, 0.2, -0.3, step % 2]),
            "observation.state": np.zeros(4, np.float32),
            "observation.image": toy_data.FOUR_COLOURS,
        }

    root = toy_data.write(tmp_path / "data", frame, [3], tasks=["pull the drawer out"])
    source = {"path": str(root), "cameras": {"image": "corner2"}}
    evaluation = {"benchmark": "metaworld", "tasks": ["drawer-open-v3", "reach-v3"]}
    file = write_study(tmp_path / "study.yaml", root, data={"dataset": source}, eval=evaluation)
    with pytest.raises(PraxisError, match="another gripper convention"):
        check_data(read_plan(file))
    source["convention"] = "metaworld-delta-xyz-close"
    notes = " ".join(
        check_data(read_plan(write_study(file, root, data={"dataset": source}, eval=evaluation)))[0]
    )
    assert (
        "never had these instructions of metaworld: 'move the gripper to the marker' (reach-v3)."
        in notes
    )
