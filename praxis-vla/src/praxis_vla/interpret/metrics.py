"""Seven metrics for each feature, from its sparse activations (queries × features).

A metric that a feature cannot give is NaN. All are so for a dead one, except its coverage.
"""

import numpy as np
from scipy import sparse

from praxis_vla.interpret.foresight import Foresight, mean_of_known, ratio
from praxis_vla.interpret.stream import Stream

NAMES = ("coverage", "onsets", "run_length", "magnitude", "fcs", "hs", "ap")
_FOLDS = 5


def feature_metrics(
    codes: sparse.csr_array, decoder: np.ndarray, stream: Stream, horizon: int
) -> dict[str, np.ndarray]:
    """NAMES, and FCS's z-scores against its controls."""
    on = (codes > 0).astype(np.float64)
    stability = []
    for ahead in range(1, horizon + 1):
        rows = stream.with_future(ahead)
        stability.append(ratio((on[rows] * on[rows + ahead]).sum(0), on[rows].sum(0)))
    return {
        **_patterns(codes, stream),
        **Foresight(codes, decoder, stream, horizon).scores(),
        "hs": mean_of_known(stability),
        "ap": _action_predictiveness(codes.astype(np.float64), stream),
    }


def _patterns(codes: sparse.csr_array, stream: Stream) -> dict[str, np.ndarray]:
    """Means over the episodes in which a feature fires."""
    by_feature = codes.tocsc().tocoo()
    row, feature, count = by_feature.row, by_feature.col, codes.shape[1]
    episode = stream.episode[row]
    enters = (np.diff(feature, prepend=-1) != 0) | (np.diff(episode, prepend=-1) != 0)
    first, visit = np.flatnonzero(enters), enters.cumsum() - 1
    onsets = np.bincount(visit, enters | (np.diff(row, prepend=-2) != 1))
    runs = np.bincount(visit) / onsets / np.diff(stream.bounds)[episode[first]]
    peaks = np.maximum.reduceat(by_feature.data, first)
    visits = np.bincount(feature[first], minlength=count)
    means = {
        name: ratio(np.bincount(feature[first], values, count), visits)
        for name, values in {"onsets": onsets, "run_length": runs, "magnitude": peaks}.items()
    }
    return {"coverage": visits / len(stream.tasks), **means}


def _action_predictiveness(codes: sparse.csr_array, stream: Stream) -> np.ndarray:
    """R² of a line from each feature to the next actions. Episode e is in the fold e mod 5."""
    errors, baseline = np.zeros(codes.shape[1]), 0.0
    for fold in range(min(_FOLDS, len(stream.tasks)) if len(stream.tasks) > 1 else 0):
        test = stream.episode % _FOLDS == fold
        z, y = codes[~test], stream.actions[~test].astype(np.float64)
        centre, mean = z.mean(0), y.mean(0)
        variance = (z * z).sum(0) - len(y) * centre**2
        slope = np.nan_to_num(
            ratio(z.T @ (y - mean), variance[:, None] * (variance[:, None] > 1e-12))
        )
        z, y = codes[test], stream.actions[test] - mean
        products = z.T @ y - centre[:, None] * y.sum(0)
        squares = (z * z).sum(0) - 2 * centre * z.sum(0) + len(y) * centre**2
        baseline += np.square(y).sum()
        errors += np.square(y).sum() - 2 * (slope * products).sum(1) + squares * (slope**2).sum(1)
    return np.where(codes.sum(0) > 0, 1 - ratio(errors, np.array(baseline)), np.nan)


def phase_shares(codes: sparse.csr_array, stream: Stream) -> np.ndarray:
    """Features × 4: the share of its activation that falls in each phase."""
    mass = codes.T @ (stream.phases[:, None] == np.arange(4)).astype(np.float64)
    return ratio(mass, mass.sum(1, keepdims=True))
