"""The stand-in is in place, and has the private names that libraries outside this suite read."""

import lightgbm as lgb
from lightgbm.callback import _format_eval_result


def test_this_suite_runs_under_the_accelerator():
    assert lgb.accelerated


def test_the_name_that_autogluon_imports():
    result = lgb.EvalResult("valid", "l2", 0.5, False, 0.25)
    assert _format_eval_result(result, show_stdv=True) == "valid's l2: 0.5 + 0.25"
    assert _format_eval_result(result, show_stdv=False) == "valid's l2: 0.5"


def test_the_attributes_that_hummingbird_reads(sales):
    model = lgb.LGBMClassifier(n_estimators=2, verbose=-1).fit(sales.X, sales.y > 0)
    assert (model._n_features, model._n_classes, model._Booster) == (4, 2, model.booster_)
