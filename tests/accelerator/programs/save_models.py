"""A LightGBM program: trains a model of each kind, and saves them with their predictions."""

import pickle
import sys
from pathlib import Path

import joblib
import lightgbm as lgb
import numpy as np
import pandas as pd


def tables():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(400, 2)), columns=["floor area", "age"])
    X["town"] = pd.Categorical(random.choice(["Ayr", "Ely", "Rye"], 400))
    X["zip"] = random.choice([10_001, 300_000, 900_001], 400)  # too large for our usual bit sets
    y = X["floor area"] + (X["town"] == "Ely") + (X["zip"] == 300_000) + random.normal(size=400)
    return X, y.to_numpy()


def outputs(model, X):
    if isinstance(model, lgb.LGBMClassifier):
        return [model.predict(X), model.predict_proba(X), model.classes_]
    if isinstance(model, lgb.LGBMModel):
        facts = model.n_features_in_, model.best_iteration_, model.get_params()["max_bin"]
        curves = [curve for run in model.evals_result_.values() for curve in run.values()]
        return [model.predict(X), model.feature_importances_, model.feature_name_, facts, *curves]
    return [model.predict(X), model.best_iteration]


def main(folder):
    X, y = tables()
    small = {"max_bin": 31, "verbose": -1, "n_jobs": 1, "num_leaves": 7}
    listed = {"categorical_feature": ["town", "zip"]}
    stopping = {
        "eval_set": [(X[300:], y[300:])],
        "callbacks": [lgb.early_stopping(2, verbose=False)],
    }
    grades = np.digitize(y, [0, 1.5])
    linear = lgb.train(small | {"linear_tree": True}, lgb.Dataset(X, y), 3)
    models = {
        "booster": lgb.train(small, lgb.Dataset(X, y, **listed), 5),
        "folds": lgb.cv(small, lgb.Dataset(X, y), 3, stratified=False, return_cvbooster=True)[
            "cvbooster"
        ],
        "linear": lgb.Booster(model_str=linear.model_to_string()),
        "regressor": lgb.LGBMRegressor(**small).fit(X[:300], y[:300], **stopping, **listed),
        "binary": lgb.LGBMClassifier(n_estimators=4, **small).fit(X, y > 0),
        "words": lgb.LGBMClassifier(n_estimators=4, **small).fit(X, np.array(list("cab"))[grades]),
        "ranker": lgb.LGBMRanker(n_estimators=4, **small).fit(X, grades, group=[20] * 20),
    }
    unfitted = lgb.LGBMClassifier(n_estimators=2, **small), lgb.Dataset(X, y)
    (folder / "models.pkl").write_bytes(pickle.dumps((models, unfitted)))
    joblib.dump(models["words"], folder / "words.joblib")
    models["booster"].save_model(folder / "booster.txt")
    joblib.dump({name: outputs(model, X) for name, model in models.items()}, folder / "expected")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
