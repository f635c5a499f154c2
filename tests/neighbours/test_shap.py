import lightgbm as lgb
import numpy as np
import pytest
import shap
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose

from tests.support.exchange import CASES, PROBES, X, trained

ROWS = PROBES[4:40]  # shap's own algorithms take category codes from 0 to 52


def totals(explanation):
    return explanation.values.sum(axis=1) + explanation.base_values


@pytest.mark.parametrize("case", CASES)
def test_each_algorithm_adds_up_to_the_raw_score(case):
    """The first asks the model for its values, and the others walk the trees of `dump_model`."""
    model = trained(lgb, case)
    expected = model.predict(ROWS, raw_score=True)
    by_path = shap.TreeExplainer(model)(ROWS)
    assert_allclose(totals(by_path), expected, atol=1e-9)
    assert_allclose(totals(shap.TreeExplainer(model, X[:20])(ROWS)), expected, atol=1e-6)
    pairs = shap.TreeExplainer(model).shap_interaction_values(ROWS)
    assert_allclose(pairs.sum(axis=2), by_path.values, atol=1e-9)


def test_a_random_forests_raw_score_is_the_sum_of_its_trees():
    model = trained(lgb, "rf")
    assert_allclose(model.predict(ROWS, raw_score=True), model.num_trees() * model.predict(ROWS))


def test_zeros_that_are_missing_beside_a_flag():
    """shap guesses `zero_as_missing` from the thresholds and missing types that it meets."""
    x = np.column_stack([X[:, 1] > 0, X[:, 2] * (X[:, 3] % 3 > 0)]).astype(float)
    y = 9 * x[:, 0] + np.where(x[:, 1] == 0, 3, x[:, 1])
    model = lgb.LGBMRegressor(n_estimators=5, zero_as_missing=True, verbose=-1).fit(x, y)
    assert_allclose(totals(shap.TreeExplainer(model, x[:20])(x)), model.predict(x), atol=1e-6)


def test_a_classifiers_probabilities(sales):
    X = sales.X.drop(columns="region")
    model = lgb.LGBMClassifier(n_estimators=20, verbose=-1).fit(X, sales.y > 1)
    explanation = shap.TreeExplainer(model, X[:30], model_output="probability")(X[:50])
    assert_allclose(totals(explanation), model.predict_proba(X[:50])[:, 1], atol=1e-6)


def test_plots_rank_the_features_of_a_frame(sales):
    model = lgb.LGBMRegressor(n_estimators=30, verbose=-1).fit(sales.X, sales.y)
    explanation = shap.Explainer(model)(sales.X_test)
    assert_allclose(totals(explanation), model.predict(sales.X_test))
    for plot in shap.plots.bar, shap.plots.beeswarm:
        names = [label.get_text() for label in plot(explanation, show=False).get_yticklabels()]
        assert {names[0], names[3]} == {"price", "noise"}
        plt.close()
    waterfall = shap.plots.waterfall(explanation[0], show=False)
    labels = [label.get_text() for label in waterfall.figure.axes[0].get_yticklabels()]
    assert any(f"{sales.X_test['region'].iloc[0]} = region" in label for label in labels)
    plt.close()
