"""The same episodes as several policies played them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from praxis_eval.records import Record, Run
from praxis_eval.replay import replay

Films = dict[str, list[tuple[str, Record]]]
Camera = Callable[[Run, list[str]], Iterable[tuple[str, bytes]]]

_MOST_VIDEOS = 24


def side_by_side(runs: Mapping[str, Run], count: int, film: Camera = replay) -> Films:
    """For each chosen episode's title, each run's record with its `video`.

    Where the runs are too many to show, each episode has the first and some that disagree with it.
    """
    statuses = {
        name: {(r["task"], r["index"]): r["status"] for r in run.scored()}
        for name, run in runs.items()
    }
    starts = _choose(list(statuses.values()))[:count]
    room, first = max(_MOST_VIDEOS // max(len(starts), 1), 2), next(iter(runs), "")
    shown = {
        start: sorted(
            runs, key=lambda n: n != first and statuses[n][start] == statuses[first][start]
        )[:room]
        for start in starts
    }
    films: Films = defaultdict(list)
    for name, run in runs.items():
        wanted = [run.find(*start) for start in starts if name in shown[start]]
        videos = dict(film(run, wanted)) if wanted else {}
        for each in filter(videos.get, wanted):
            record: Record = run.episodes[each] | {"video": videos[each]}
            title = f"{record['task']} #{record['index']}: {record['instruction']}"
            films[title].append((name, record))
    return films


def _choose(statuses: Sequence[Mapping[tuple[str, int], str]]) -> list[tuple[str, int]]:
    """Episodes on which the runs disagree come first, and each task once before any twice."""
    turns: Counter[tuple[str, bool]] = Counter()
    ranks = {}
    for start in statuses[0] if statuses else ():
        agree = len({each[start] for each in statuses}) == 1
        turns[start[0], agree] += 1
        ranks[start] = agree, turns[start[0], agree]
    return sorted(ranks, key=ranks.__getitem__)
