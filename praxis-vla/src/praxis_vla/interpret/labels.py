"""Memorized, reactive or predictive: a logistic model on each feature's seven metrics."""

import contextlib
import csv
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from praxis_contracts.errors import PraxisError, choose
from praxis_vla.interpret.foresight import mean_of_known

LABELS = ("memorized", "reactive", "predictive")
MAX_BYTES = 2**28

# From "Beyond Task Success", appendix B.3.3. The rows are the seven metrics and the intercept.
# fmt: off
_PUBLISHED = {
    "libero": [
        (-0.860, 0.549, 0.310), (-0.220, 0.272, -0.052), (-0.327, -0.428, 0.755),
        (0.043, -0.089, 0.046), (-0.469, -0.428, 0.897), (-0.138, 0.077, 0.061),
        (-0.832, 1.047, -0.215), (0.153, 0.955, -1.108),
    ],
    "robotwin": [
        (-1.138, 1.051, 0.088), (-0.159, 0.004, 0.155), (-0.278, -0.737, 1.015),
        (0.453, -0.003, -0.450), (-0.787, 0.048, 0.739), (0.105, 0.315, -0.420),
        (-0.523, 0.833, -0.311), (0.389, 0.591, -0.980),
    ],
}
# fmt: on

Given = Mapping[tuple[str, int], int]
"""From an autoencoder's id and a feature's number to its place in LABELS."""


def classify(
    metrics: Mapping[str, np.ndarray], benchmark: str, given: Given
) -> dict[str, np.ndarray]:
    """For each autoencoder's features × 7, each feature's label, or -1 if it is dead.

    One scaler is pooled over all, since one for each would make every cell look alike.
    """
    alive = {name: values[:, 0] > 0 for name, values in metrics.items()}
    filled = {n: np.where(np.isnan(v), mean_of_known(v[alive[n]]), v) for n, v in metrics.items()}
    pooled = np.concatenate([filled[name][alive[name]] for name in metrics])
    centre = mean_of_known(pooled)
    spread = np.sqrt(mean_of_known(np.square(pooled - centre))).clip(min=1e-9)
    scaled = {name: np.nan_to_num((values - centre) / spread) for name, values in filled.items()}
    weights = np.array(_PUBLISHED.get(benchmark, _PUBLISHED["libero"]))
    if given:
        from sklearn.linear_model import LogisticRegression

        rows = [scaled[name][feature] for name, feature in given]
        model = LogisticRegression(class_weight="balanced").fit(rows, list(given.values()))
        weights = np.vstack([model.coef_.T, model.intercept_])
    return {
        name: np.where(alive[name], (values @ weights[:-1] + weights[-1]).argmax(1), -1)
        for name, values in scaled.items()
    }


def read_labels(path: Path, features: Mapping[str, int]) -> Given:
    """`features` is each autoencoder's number of them. Rows without a label are skipped."""
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise PraxisError(f"{path} is no file of at most {MAX_BYTES:,} bytes. Check its name.")
    given: dict[tuple[str, int], int] = {}
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.reader(file)
        try:
            # Spreadsheets in many countries save with semicolons.
            delimiter = max(",;\t", key=file.readline().count)
            file.seek(0)
            rows = csv.reader(file, delimiter=delimiter)
            header = [name.strip().casefold() for name in next(filter(None, rows), [])]
            if [header.count(name) for name in ("sae", "feature", "label")] != [1, 1, 1]:
                raise ValueError("it needs the columns sae, feature and label as its first line")
            for row in rows:
                cells = dict(zip(header, map(str.strip, row), strict=False))
                if not (text := cells.get("label")):
                    continue
                name, feature = cells.get("sae", "").casefold(), _whole(cells.get("feature", ""))
                if not 0 <= feature < features.get(name, 0):
                    raise ValueError(
                        f"there is no feature {feature} of {name!r} here. The runs or the settings "
                        "have changed since it was exported"
                    )
                label = LABELS.index(choose("label", text, LABELS))
                if given.setdefault((name, feature), label) != label:
                    raise ValueError(f"the feature {feature} has two labels")
        except (ValueError, csv.Error, PraxisError) as error:
            raise PraxisError(
                f"{path}, line {rows.line_num}: {str(error).rstrip('.')}. Correct it, and save it "
                "as CSV in UTF-8."
            ) from None
    if lacking := [name for number, name in enumerate(LABELS) if number not in given.values()]:
        raise PraxisError(f"{path} labels no feature as {lacking[0]}. Label some of each kind.")
    return given


def _whole(text: str) -> int:
    """`1.000` is a thousand in many countries, so it is refused."""
    with contextlib.suppress(ValueError):
        if float(text).is_integer() and not text.endswith(".000"):
            return int(float(text))
    raise ValueError(f"the feature {text!r} is not a plain whole number")
