"""A LightGBM program that trains in each kind of child process, and prints whose library did."""

import multiprocessing
import subprocess
import sys

import joblib
import numpy as np

X = np.random.default_rng(0).normal(size=(200, 3))


def fit(_=None):
    import lightgbm as lgb

    model = lgb.LGBMRegressor(n_estimators=3, verbose=-1, n_jobs=1, no_such=1).fit(X, X[:, 0])
    return model, "gpu_gbm:" in model.booster_.model_to_string()


def on_dask():
    import dask.array as da
    import lightgbm as lgb
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        rows = da.from_array(X, (100, 3))
        model = lgb.DaskLGBMRegressor(n_estimators=3, verbose=-1, subsample=0.5, no_such=1)
        local = model.fit(rows, rows[:, 0]).to_local()
        assert type(local) is lgb.LGBMRegressor
        assert np.array_equal(model.predict(rows).compute(), local.predict(X))
        return client.submit(fit).result(), (local, True)


if __name__ == "__main__":
    if sys.argv[1] == "accelerate":
        import gpu_gbm

        gpu_gbm.accelerate()
        results = joblib.Parallel(2)(map(joblib.delayed(fit), range(2)))
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            results += pool.map(fit, [0])
        subprocess.run([sys.executable, "-c", "import lightgbm; lightgbm.accelerated"], check=True)
    else:
        results = on_dask()
    expected = fit()[0].predict(X)
    print([is_ours and np.array_equal(model.predict(X), expected) for model, is_ours in results])
