"""Tune with Optuna, which stops poor trials early. Needs optuna and optuna-integration."""

import optuna
from optuna_integration.lightgbm import LightGBMPruningCallback
from sklearn.datasets import load_wine

import gpu_gbm as lgb

data = lgb.Dataset(*load_wine(return_X_y=True))


def log_loss(trial: optuna.Trial) -> float:
    params = {
        "objective": "multiclass",
        "num_class": 3,
        "learning_rate": trial.suggest_float("learning_rate", 0.02, 0.5, log=True),
        "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 2, 40),
        "verbose": -1,
    }
    pruning = LightGBMPruningCallback(trial, "multi_logloss")
    curves = lgb.cv(params, data, num_boost_round=20, nfold=3, callbacks=[pruning])
    return float(curves["valid multi_logloss-mean"][-1])


study = optuna.create_study(
    sampler=optuna.samplers.TPESampler(seed=0),
    pruner=optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=5),
)
study.optimize(log_loss, n_trials=8)
print("Best parameters:", study.best_params)
print(f"Cross-validated log loss: {study.best_value:.3f}")
