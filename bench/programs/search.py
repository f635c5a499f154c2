"""An Optuna search with early stopping: `python search.py TABLE TRIALS`."""

import sys

import lightgbm as lgb
import optuna
import pandas as pd
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

X = pd.read_parquet(sys.argv[1])
y = X.pop("target")
X_rest, X_test, y_rest, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
X_train, X_valid, y_train, y_valid = train_test_split(X_rest, y_rest, test_size=0.2, random_state=0)
models: list[lgb.LGBMClassifier] = []


def objective(trial: optuna.Trial) -> float:
    model = lgb.LGBMClassifier(
        n_estimators=300,
        learning_rate=trial.suggest_float("learning_rate", 0.03, 0.3, log=True),
        num_leaves=trial.suggest_int("num_leaves", 8, 256, log=True),
        min_child_samples=trial.suggest_int("min_child_samples", 5, 100),
        colsample_bytree=trial.suggest_float("colsample_bytree", 0.4, 1),
        subsample=trial.suggest_float("subsample", 0.4, 1),
        subsample_freq=trial.suggest_int("subsample_freq", 1, 7),
        reg_alpha=trial.suggest_float("reg_alpha", 1e-8, 10, log=True),
        reg_lambda=trial.suggest_float("reg_lambda", 1e-8, 10, log=True),
        verbose=-1,
    )
    stop = lgb.early_stopping(30, verbose=False)
    models.append(model.fit(X_train, y_train, eval_X=X_valid, eval_y=y_valid, callbacks=[stop]))
    return float(log_loss(y_valid, model.predict_proba(X_valid)))


# A sampler that learns would give each library other trials, and so other work.
optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
study.optimize(objective, n_trials=int(sys.argv[2]))
print(log_loss(y_test, models[study.best_trial.number].predict_proba(X_test)))
