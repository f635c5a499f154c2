"""The survival formulas are the longest that are fused, so they too must fit a real card."""

import gpu_gbm as lgb
from tests.kernels.test_nvrtc import assert_fit, launches_of
from tests.support.survival import AFTS, COX, censored


def survival_runs():
    for params in COX, *AFTS:
        problem = censored(params, 60)
        settings = {"device": "cuda", "metric": [params["objective"], "concordance"]}
        data = problem.dataset()
        lgb.train(problem.params | settings, data, 1, data)


def test_the_fused_kernels_fit_the_oldest_card(emulator):
    fused = [launch for launch in launches_of(survival_runs) if launch.kernel == "fused"]
    assert fused
    assert_fit(fused, 75)
