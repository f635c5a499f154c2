"""Train a classifier with early stopping, save it, and predict from the file."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import gpu_gbm as lgb

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_rest, X_test, y_rest, y_test = train_test_split(X, y, stratify=y, random_state=0)
X_train, X_valid, y_train, y_valid = train_test_split(X_rest, y_rest, random_state=0)

train = lgb.Dataset(X_train, y_train)
model = lgb.train(
    {"objective": "binary", "num_leaves": 8},
    train,
    num_boost_round=500,
    valid_sets=[train.create_valid(X_valid, y_valid)],
    callbacks=[lgb.early_stopping(20)],
)
model.save_model("tumours.txt")

loaded = lgb.Booster(model_file="tumours.txt")
strongest = np.argsort(-loaded.feature_importance("gain"))[:3]
print("Strongest features:", ", ".join(X.columns[strongest]))
print(f"Test AUC: {roc_auc_score(y_test, loaded.predict(X_test)):.3f}")
