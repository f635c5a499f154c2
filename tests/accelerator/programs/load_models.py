"""A LightGBM program: loads what save_models.py saved, and checks that it predicts as it did."""

import copy
import pickle
import sys
from pathlib import Path

import joblib
import lightgbm as lgb
import numpy as np
from save_models import outputs, tables
from sklearn.base import clone

folder = Path(sys.argv[1])
X, y = tables()
expected = joblib.load(folder / "expected")
models, (unfitted, dataset) = pickle.loads((folder / "models.pkl").read_bytes())
loaded = [
    *models.items(),
    *((name, copy.deepcopy(model)) for name, model in models.items() if name != "folds"),
    ("words", joblib.load(folder / "words.joblib")),
]
for name, model in loaded:
    for found, wanted in zip(outputs(model, X), expected[name], strict=True):
        if np.asarray(wanted).dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, rtol=1e-12, err_msg=name)
        elif not isinstance(model, lgb.Booster) or np.ndim(
            wanted
        ):  # LightGBM's copies forget best_iteration
            np.testing.assert_array_equal(found, wanted, err_msg=name)
from_file = lgb.Booster(model_file=folder / "booster.txt")
np.testing.assert_allclose(from_file.predict(X), expected["booster"][0], rtol=1e-12)

# They can also be trained again, or further.
assert unfitted.fit(X, y > 0).score(X, y > 0) > 0.6
assert clone(models["binary"]).fit(X, y > 0).n_estimators_ == 4
assert models["words"].fit(X, y > 0).classes_.tolist() == [False, True]
assert lgb.train({"verbose": -1}, dataset, 2).num_trees() == 2
further = lgb.train({"verbose": -1}, lgb.Dataset(X, y), 2, init_model=models["folds"].boosters[0])
assert models["linear"].refit(X, y).num_trees() == 3
assert further.num_trees() == 5
print("checked", len(loaded))
