"""How much latent actions say about the real ones, on held-out episodes."""

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.special import digamma

from praxis_vla.data.lessons import Lessons
from praxis_vla.latent_actions.model import LatentActionModel
from praxis_vla.sampling import spaced

_MOST_ROWS = 8192
_NEIGHBOURS = 5
_DIRECTIONS = 8


def centricity(model: LatentActionModel, lessons: Lessons) -> dict[str, float]:
    """The action is the mean over the steps between the two frames."""

    def pairs(held_out: bool) -> tuple[np.ndarray, np.ndarray]:
        rows = lessons.rows(held_out=held_out)
        rows = spaced(rows, _MOST_ROWS)
        codes = torch.cat([model.label(lessons, batch)[0] for batch in lessons.batches(rows)])
        actions = lessons.actions(rows, model.gap).mean(1)
        return codes.flatten(1).double().cpu().numpy(), actions.double().cpu().numpy()

    if len(lessons.rows(held_out=True)) <= _NEIGHBOURS:
        return {}
    training, (codes, actions) = pairs(False), pairs(True)
    if not actions.std(0).any():
        return {}
    # Equal codes must stay equal to the last digit, so each distinct one is projected once.
    distinct, which = np.unique(codes.round(4), axis=0, return_inverse=True)
    axes = np.linalg.svd(distinct - distinct.mean(0), full_matrices=False)[2][:_DIRECTIONS]
    few = (distinct @ axes.T)[which]
    return {
        "latent actions: probe error (normalized MSE)": probe_error(*training, codes, actions),
        "latent actions: mutual information (bits)": mutual_information(few, actions),
    }


def probe_error(x: np.ndarray, y: np.ndarray, test_x: np.ndarray, test_y: np.ndarray) -> float:
    """A ridge regression's squared error, over that of predicting the training mean."""
    from sklearn.linear_model import RidgeCV

    guess = RidgeCV(np.logspace(-2, 4, 7)).fit(x, y).predict(test_x).reshape(test_y.shape)
    return float(np.square(guess - test_y).mean() / np.square(y.mean(0) - test_y).mean())


def mutual_information(x: np.ndarray, y: np.ndarray) -> float:
    """KSG, in bits. Codes repeat, so ties are counted as Gao et al. (2017) do."""
    x, y = (v / (v.std(0).max() or 1) for v in (x, y))
    joint = np.hstack([x, y])
    radius = KDTree(joint).query(joint, _NEIGHBOURS + 1, p=np.inf)[0][:, -1]
    within = np.where(radius > 0, np.nextafter(radius, 0), 0)
    both, in_x, in_y = (
        KDTree(v).query_ball_point(v, within, p=np.inf, return_length=True) for v in (joint, x, y)
    )
    nats = digamma(both) + digamma(len(x)) - digamma(in_x) - digamma(in_y)
    return float(nats.mean() / np.log(2))
