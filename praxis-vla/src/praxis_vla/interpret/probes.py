"""Do an episode's features say how it ends, on tasks that the probe never saw?"""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from praxis_vla.interpret.labels import LABELS
from praxis_vla.interpret.stream import Stream

_FOLDS = 5


def outcome_probes(
    codes: sparse.csr_array,
    stream: Stream,
    metrics: Mapping[str, np.ndarray],
    labels: np.ndarray,
    outcomes: Mapping[str, np.ndarray],
) -> dict[str, dict[str, object]]:
    """AUC for outcomes of 0 and 1, and R² for others; with all features, and without predictive."""
    rows = np.arange(len(stream.episode))
    means = sparse.csr_array((1 / np.diff(stream.bounds)[stream.episode], (stream.episode, rows)))
    mass = means @ codes
    kinds = (labels[:, None] == np.arange(len(LABELS))).astype(float)
    scores = np.nan_to_num(np.column_stack([metrics[name] for name in ("fcs", "hs", "ap")]))

    def statistics(kept: np.ndarray) -> np.ndarray:
        own = mass * kept
        weighted = own @ scores / np.maximum(own.sum(1), 1e-12)[:, None]
        return np.column_stack([own @ kinds, (own > 0) @ kinds / len(labels), weighted])

    both = statistics(labels >= 0), statistics(labels != LABELS.index("predictive"))
    found: dict[str, dict[str, object]] = {}
    for name, values in outcomes.items():
        known = ~np.isnan(values)
        binary = bool(np.isin(values[known], (0, 1)).all())
        every, without = (
            _score(x[known], values[known], stream.tasks[known], binary) for x in both
        )
        found[name] = {
            "score": "AUC" if binary else "R2",
            "all": every,
            "without_predictive": without,
        }
    return found


def _score(x: np.ndarray, y: np.ndarray, tasks: np.ndarray, binary: bool) -> float | None:
    """None where the tasks or the outcomes are too few to tell."""
    from sklearn import linear_model, metrics, model_selection, pipeline, preprocessing

    if (count := len(np.unique(tasks))) < 2 or np.ptp(y) == 0:
        return None
    guesses = np.zeros(len(y))
    for train, test in model_selection.GroupKFold(min(count, _FOLDS)).split(x, y, tasks):
        if np.ptp(y[train]) == 0:
            return None
        probe = (
            linear_model.LogisticRegression(class_weight="balanced")
            if binary
            else linear_model.Ridge()
        )
        fitted = pipeline.make_pipeline(preprocessing.StandardScaler(), probe).fit(
            x[train], y[train]
        )
        guesses[test] = fitted.decision_function(x[test]) if binary else fitted.predict(x[test])
    return float((metrics.roc_auc_score if binary else metrics.r2_score)(y, guesses))
