"""Files of forced splits and bins, and random problems that have them and CEGB's penalties."""

import json

import numpy as np


def split(feature, threshold, left=None, right=None):
    children = {side: node for side, node in (("left", left), ("right", right)) if node}
    return {"feature": feature, "threshold": threshold} | children


def written(folder, contents, name="forced.json"):
    (folder / name).write_text(json.dumps(contents))
    return str(folder / name)


def forced_and_penalized(problem, seed, folder):
    """`problem`, with a random choice of them among its parameters."""
    rng = np.random.default_rng([seed, 2])
    x = np.nan_to_num(problem.x)
    columns = x.shape[1]

    def node(depth):
        feature = int(rng.integers(columns))
        children = (node(depth - 1) if depth and rng.random() < 0.7 else None for _ in range(2))
        return split(feature, float(rng.choice(x[:, feature])), *children)

    def costs(most):
        return (most * rng.random(columns) * (rng.random(columns) < 0.7)).tolist()

    edges = [
        {"feature": feature, "bin_upper_bound": rng.normal(0, 2, 4).tolist()}
        for feature in rng.integers(columns, size=3).tolist()
    ]
    options = {
        "forcedsplits_filename": written(folder, node(3), "splits.json"),
        "forcedbins_filename": written(folder, edges, "bins.json"),
        "cegb_penalty_split": 0.002,
        "cegb_penalty_feature_coupled": costs(5),
        "cegb_penalty_feature_lazy": costs(0.02),
    }
    problem.params |= {name: value for name, value in options.items() if rng.random() < 0.6}
    return problem
