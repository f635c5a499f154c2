"""On a cluster of processes, however the rows are shared, the model is that of one machine.

Local calls come first, so that the workers find their kernels compiled.
"""

import os
import pickle
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import gpu_gbm as lgb
from tests.conftest import EMULATED
from tests.emulator import install
from tests.support.problems import smooth

distributed = pytest.importorskip("distributed")

import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402
import psutil  # noqa: E402

from bench import traffic  # noqa: E402
from bench.harness import targets  # noqa: E402
from bench.harness.workloads import Workload  # noqa: E402
from gpu_gbm.dask.cluster import client_for, local_cluster  # noqa: E402
from gpu_gbm.dask.comm import SENT_BYTES  # noqa: E402
from gpu_gbm.dask.worker import spread  # noqa: E402
from tests.support.clusters import dealt, quick_starts  # noqa: E402

ROWS, CUTS = 600, [0, 7, 150, 430, 500, 600]
QUICK = {"verbose": -1, "device_type": "cpu", "num_leaves": 6, "min_data_per_group": 5}
SAMPLED = QUICK | {"bin_construct_sample_cnt": 200}
GOSS = {"data_sample_strategy": "goss", "learning_rate": 0.6}


@pytest.fixture(scope="module")
def client():
    with (
        quick_starts(),
        local_cluster(n_workers=4, threads_per_worker=1) as cluster,
        closing(distributed.Client(cluster)) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def table():
    """Column 4 has categories, and columns 0 and 4 have gaps."""
    problem, rng = smooth(ROWS, 4), np.random.default_rng(1)
    x = np.column_stack([problem.x, rng.integers(0, 9, ROWS)])
    y = problem.y + np.sin(5 * x[:, 4])
    x[rng.random(ROWS) < 0.1, 0] = x[rng.random(ROWS) < 0.1, 4] = np.nan
    return x, y


@pytest.fixture(scope="module")
def frame(table):
    """Most of its categories are missing from most partitions."""
    x, _ = table
    towns = np.array(["Pau", "Ayr", None, "Ulm", "Bra", "Ath"], object)[np.arange(ROWS) // 100]
    kinds = pd.Categorical(np.where(x[:, 1] > 0, "up", "down"))
    return pd.DataFrame({"a": x[:, 0], "town": towns, "kind": kinds, "b": x[:, 3]})


@pytest.fixture
def gpu_workers(client, cuda):
    if EMULATED:
        client.run(lambda: install().reset())


def text(model):
    return getattr(model, "booster_", model).model_to_string()


def sent_bytes(client):
    sent = client.run(lambda dask_worker: dask_worker.digests_total[SENT_BYTES])
    return np.array([sent[worker] for worker in sorted(sent)])


def wait_until_idle(client):
    def busy(dask_worker):
        return len(dask_worker.active_threads) + len(lgb.dask.comm._inboxes)

    deadline = time.monotonic() + 30
    while any(client.run(busy).values()):
        assert time.monotonic() < deadline, "a worker is still at it"
        time.sleep(0.02)


def grades(y):
    return np.digitize(y, [-1, 0.5, 1.5])


@pytest.mark.parametrize("learner", ["data", "feature", "voting"])
@pytest.mark.parametrize(
    ("workers", "params"),
    [
        (2, GOSS),
        (3, {"linear_tree": True}),
        (3, {"objective": "lambdarank"}),
        (4, GOSS | {"objective": "l1"}),
    ],
    ids=["goss", "linear", "ranking", "l1"],
)
def test_any_number_of_workers_give_the_local_model(client, table, learner, workers, params):
    (x, y), params = table, SAMPLED | params
    own = {"categorical_feature": [4], "weight": np.arange(ROWS) % 4}
    if params.get("objective") == "lambdarank":
        y, own["group"] = grades(y), [5, 2, *[13] * 45, 8]  # most partitions end within a query
    expected = text(lgb.train(params, lgb.Dataset(x, y, **own), 3))
    before = sent_bytes(client)
    train_set = lgb.dask.Dataset(dealt(client, x, CUTS, workers), da.from_array(y, 250), **own)
    model = lgb.dask.train(params | {"tree_learner": learner, "top_k": 5}, train_set, 3)
    assert text(model) == expected
    assert np.count_nonzero(sent_bytes(client) - before) == workers


def test_voting_for_few_features_comes_close(client):
    problem = smooth(3000, 30)
    x, y, params = problem.x, problem.y, QUICK | {"tree_learner": "voting", "top_k": 2}
    train_set = lgb.dask.Dataset(dealt(client, x, [0, 900, 2000, 3000], 3), y)
    exact, voted = lgb.train(params, problem.dataset(), 10), lgb.dask.train(params, train_set, 10)
    errors = [np.mean((model.predict(x) - y) ** 2) for model in (voted, exact)]
    assert errors[0] == pytest.approx(errors[1], rel=0.03)


def test_workers_that_share_a_gpu_give_the_local_model(client, table, gpu_workers, capsys):
    (x, y), params = table, SAMPLED | {"device_type": "cuda:0", "verbose": 1}
    model = lgb.dask.train(params, lgb.dask.Dataset(dealt(client, x, CUTS, 2), y), 2)
    assert "through the host, because they share a GPU" in capsys.readouterr().out
    assert (model.device, text(model)) == ("cuda:0", text(lgb.train(SAMPLED, lgb.Dataset(x, y), 2)))


def test_workers_take_a_gpu_each_and_none_may_be_left_without(client, table, gpu_workers, emulator):
    def plug_in(cards):
        """The stand-in for NCCL cannot reach another process."""
        sys.modules["cupy.cuda.nccl"].available = False
        sys.modules["tests.emulator"].machine.cards = cards

    def device(env):
        distributed.get_worker().used = env.model.device

    (x, y), team, params = table, sorted(client.nthreads())[:2], QUICK | {"device_type": "auto"}
    train_set = lgb.dask.Dataset(dealt(client, x, CUTS, 2), y)
    client.run(plug_in, emulator.cards)
    model = lgb.dask.train(params, train_set, 1, callbacks=[device])
    assert text(model) == text(lgb.train(QUICK, lgb.Dataset(x, y), 1))
    used = client.run(lambda dask_worker: dask_worker.used, workers=team)
    assert [used[worker] for worker in team] == ["cuda:0", "cuda:1"]
    client.run(plug_in, (), workers=team[1:])
    with pytest.raises(lgb.DeviceError, match=f"{team[1]} has no usable GPU"):
        lgb.dask.train(params, train_set, 1)
    client.run(plug_in, emulator.cards)


@pytest.mark.parametrize(
    ("visible", "chosen"),
    [(["abc", "bca", "cab"], [0, 0, 0]), (["ab"] * 3, [0, 1, 0]), (["a", "", "b"], [0, None, 0])],
    ids=["dask-cuda", "plain", "one each"],
)
def test_workers_spread_over_the_gpus_that_they_see(visible, chosen):
    assert spread(visible) == chosen


@pytest.mark.parametrize("cuts", [[0, 0, 200, 600], [0, 600]], ids=["empty part", "one worker"])
def test_workers_without_training_rows_stay_out(client, table, cuts):
    x, y = table
    train_set = lgb.dask.Dataset(dealt(client, x, cuts, 3), y)
    valid = lgb.dask.Dataset(dealt(client, x, CUTS, 4), y)
    local = lgb.train(QUICK, lgb.Dataset(x, y), 2, lgb.Dataset(x, y))
    model = lgb.dask.train(QUICK, train_set, 2, valid)
    assert (text(model), model.best_score, model.params) == (
        text(local),
        local.best_score,
        local.params,
    )


def test_callbacks_and_functions_act_as_they_do_locally(client, table, capsys):
    def objective(scores, data):
        return scores - data.get_label(), np.ones(len(scores))

    def by_order(scores, data):
        assert data.get_group().tolist() == [30, 20] * 3
        return "by_order", np.abs(scores - data.label) @ (np.arange(150) * data.weight), False

    def fit(module, spread_out):
        history, (x, y) = {}, table
        train_set = module.Dataset(spread_out(x, CUTS, 3), y, init_score=x[:, 1] / 9)
        fields = {"weight": np.arange(150) % 3, "group": [30, 20] * 3}
        valid = module.Dataset(spread_out(x[:150], [0, 50, 100, 150], 2), -y[:150], **fields)
        calls = [lgb.record_evaluation(history), lgb.early_stopping(2), lgb.log_evaluation()]
        calls.append(lgb.reset_parameter(learning_rate=lambda done: 0.5 / (1 + done)))
        params = QUICK | {"objective": objective, "metric": "l1"}
        model = module.train(params, train_set, 9, valid, "held", by_order, callbacks=calls)
        return text(model), model.best_iteration, history, capsys.readouterr().out

    expected = fit(lgb, lambda values, *_: values)
    assert "Early stopping" in expected[-1]
    assert fit(lgb.dask, lambda *how: dealt(client, *how)) == expected


def test_a_callback_that_stops_one_worker_stops_all(client, table):
    last = sorted(client.nthreads())[1]

    def stop(env):
        if env.iteration == 1 and distributed.get_worker().address == last:
            raise lgb.EarlyStopException(1, [])

    train_set = lgb.dask.Dataset(dealt(client, table[0], CUTS, 2), table[1])
    assert lgb.dask.train(QUICK, train_set, 9, callbacks=[stop]).num_trees() == 2


def test_a_classifier_on_a_frame(client, table, frame):
    y = pd.Series(np.array(["low", "high", "rare"])[(table[1] > 0) * 1 + (np.arange(ROWS) > 590)])
    y[:7], weight = "low", 1 + np.arange(ROWS) % 2
    settings = QUICK | {"n_estimators": 2, "class_weight": "balanced", "min_child_samples": 3}
    local = lgb.LGBMClassifier(**settings).fit(frame, y, weight, eval_set=[(frame[:99], y[:99])])
    X, labels = dealt(client, frame, CUTS, 3), dealt(client, y, [0, 300, 600], 2)
    valid = [(dealt(client, frame, [0, 99], 1), y[:99])]
    model = lgb.DaskLGBMClassifier(client=client, **settings).fit(X, labels, weight, eval_set=valid)
    assert (text(model), model.evals_result_) == (text(local), local.evals_result_)
    for method in ("predict", "predict_proba", "decision_function"):
        lazy = getattr(model, method)(X)
        assert isinstance(lazy, da.Array)
        np.testing.assert_array_equal(getattr(local, method)(frame), lazy.compute())
    assert model.score(X, labels) == local.score(frame, y)

    assert (
        clone(model).get_params() == model.get_params() == local.get_params() | {"client": client}
    )
    assert type(model.to_local()) is lgb.LGBMClassifier
    for twin in (model.to_local(), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.predict(frame), local.predict(frame))


def test_a_classifier_continues_a_file_with_lightgbms_habits(client, table, tmp_path):
    x, y = table[0], np.where(table[1] > 0, "yes", "no")
    settings = QUICK | {"n_estimators": 2, "silent": True, "min_data": 5, "min_data_in_leaf": 9}
    settings |= {"subsample": 0.5, "subsample_freq": 0}
    lgb.LGBMClassifier(**settings).fit(x, y).booster_.save_model(path := tmp_path / "model.txt")
    x, y = x[y == "yes"][:200], y[y == "yes"][:200]
    local = lgb.LGBMClassifier(**settings).fit(x, y, init_model=path)
    X = dealt(client, x, [0, 90, 200], 2)
    model = lgb.DaskLGBMClassifier(client=client, **settings).fit(X, y, init_model=path)
    assert model.classes_.tolist() == ["no", "yes"]
    assert text(model) == text(local)


def test_a_regressor_on_a_sparse_matrix_holds_rows_out_and_continues(client, table):
    x, y = sparse.csr_matrix(table[0] * (table[0] > 0.3)), table[1]
    settings = SAMPLED | {"n_estimators": 2, "validation_fraction": 0.01}
    X, model, local = dealt(client, x, CUTS, 4), None, None
    for _ in range(2):
        local = lgb.LGBMRegressor(**settings).fit(x, y, init_model=local)
        model = lgb.DaskLGBMRegressor(**settings).fit(X, y, init_model=model)
        assert (text(model), model.evals_result_) == (text(local), local.evals_result_)
    np.testing.assert_array_equal(local.predict(x), model.predict(X).compute())
    shap = local.predict(x, pred_contrib=True).toarray()
    np.testing.assert_array_equal(shap, model.predict(X, pred_contrib=True).compute().toarray())


@pytest.mark.parametrize("fraction", [None, 0.3])
def test_a_ranker(client, table, fraction):
    x, y, group = table[0], grades(table[1]), np.full(30, 20)
    settings = QUICK | {"n_estimators": 2, "validation_fraction": fraction}

    def fit(estimator, X, group):
        model = estimator(**settings)
        return model.fit(X, y, group=group, eval_set=[(X, y)], eval_group=[group], eval_at=[3])

    X = dealt(client, x, CUTS, 3)
    local = fit(lgb.LGBMRanker, x, group)
    model = fit(lgb.DaskLGBMRanker, X, da.from_array(group, 7))
    assert (text(model), model.evals_result_) == (text(local), local.evals_result_)
    leaves = lgb.dask.predict(model.booster_, X.rechunk((200, 2)), pred_leaf=True)
    assert leaves.shape == (ROWS, model.n_iter_)
    np.testing.assert_array_equal(leaves.compute(), local.predict(x, pred_leaf=True))


def test_labels_stay_with_their_rows_through_files_and_a_shuffle(client, table, tmp_path):
    x = np.arange(ROWS) % 5
    whole = pd.DataFrame({"x": x, "y": x * 2.0, **{f"key{n}": table[1] for n in range(4)}})
    dd.from_pandas(whole, 6).to_parquet(tmp_path)
    for rows in (read := dd.read_parquet(tmp_path), read.shuffle("key0")):
        train_set = lgb.dask.Dataset(rows[["x", "key1"]], rows["y"])
        model = lgb.dask.train(QUICK | {"learning_rate": 1}, train_set, 1)
        np.testing.assert_allclose(model.predict(whole), whole["y"], atol=1e-4)


@pytest.mark.parametrize("method", ["p2p", "disk"])
def test_arrays_that_would_each_shuffle_on_their_own_are_refused(client, method):
    rows = dd.from_pandas(pd.DataFrame({"x": range(60), "y": range(60)}), 6)
    merged = rows.merge(rows[["x"]], on="x", shuffle_method=method, broadcast=False)
    for frame in rows.shuffle("x", shuffle_method=method), merged:
        with pytest.raises(lgb.InputError, match="label is an array made from a shuffled"):
            lgb.dask.Dataset(frame[["x"]], frame["y"].to_dask_array())
    kept = client.persist(merged)
    assert lgb.dask.Dataset(kept[["x"]], kept["y"].to_dask_array()).num_data() == 60


def test_two_fits_at_once_share_workers_of_one_thread(client, table):
    x, y = table
    X = dealt(client, x, CUTS, 3)

    def fit(label):
        def meet(env):
            """Neither fit goes on until both are running."""
            distributed.Event(f"started {label[0]}").set()
            assert distributed.Event(f"started {-label[0]}").wait(30)

        return text(lgb.dask.train(QUICK, lgb.dask.Dataset(X, label), 3, callbacks=[meet]))

    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(fit, [y, -y]))
    assert models == [text(lgb.train(QUICK, lgb.Dataset(x, label), 3)) for label in (y, -y)]


def test_an_error_on_one_worker_reaches_the_user_and_stops_the_others(client, table):
    x, y = table[0], np.where(np.arange(ROWS) == 440, np.nan, table[1])
    with pytest.raises(lgb.InputError, match="label of row 440 is nan"):
        lgb.dask.train(QUICK, lgb.dask.Dataset(dealt(client, x, CUTS, 4), y))
    wait_until_idle(client)


@pytest.mark.parametrize("workers", [1, 3])
def test_ctrl_c_stops_the_workers(client, table, workers, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setitem(lgb.log._outputs, lgb.log.INFO, interrupt)
    train_set = lgb.dask.Dataset(dealt(client, table[0], CUTS, workers), table[1])
    with pytest.raises(KeyboardInterrupt):
        lgb.dask.train(QUICK, train_set, 10**8, train_set, callbacks=[lgb.log_evaluation()])
    wait_until_idle(client)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: lgb.dask.Dataset(y[:, None], y), "must be a Dask array or data frame"),
        (lambda X, y: lgb.dask.Dataset(X, y[1:]), "label has 599 rows, but the data has 600"),
        (lambda X, y: lgb.dask.Dataset(X[:0], y[:0]), "no rows"),
        (lambda X, y: lgb.dask.Dataset(X, y, group=[1, 2]), "add up to 3"),
        (lambda X, y: lgb.dask.train({}, lgb.Dataset(y[:, None], y)), "gpu_gbm.dask.Dataset"),
        (lambda X, y: lgb.DaskLGBMClassifier().fit(X, y), "continuous"),
        (lambda X, y: lgb.DaskLGBMRegressor(machines="a,b").fit(X, y), "machines"),
    ],
)
def test_bad_input_is_refused(client, table, call, message):
    with pytest.raises(lgb.InputError, match=message):
        call(da.from_array(table[0], 300), table[1])


def test_without_a_client_a_cluster_starts_that_only_this_machine_reaches(table, monkeypatch):
    def listening():
        return {c.laddr.ip for c in psutil.Process().net_connections() if c.status == "LISTEN"}

    monkeypatch.setattr("distributed.client._get_global_client", lambda: None)
    monkeypatch.setattr("gpu_gbm.devices.gpu_addresses", lambda: ["one GPU"])
    with quick_starts():
        own = client_for(None)
    with own.cluster, closing(own):
        (x, y), settings = table, QUICK | {"n_estimators": 1}
        model = lgb.DaskLGBMRegressor(**settings).fit(da.from_array(x, 300), y)
        assert (model.client_, text(model)) == (own, text(lgb.LGBMRegressor(**settings).fit(x, y)))
        assert [listening(), *own.run(listening).values()] == [{"127.0.0.1"}] * 2


def test_the_benchmark_counts_fewer_bytes_for_voting(client):
    problem = smooth(100, 2000)
    work = Workload("regression", (2 * problem.x).round(), problem.y, leaves=3, min_hessian=1)
    data, voting = (traffic.measure(client, work, learner, 1) for learner in ("data", "voting"))
    assert data.bytes > targets.VOTING_SAVING * voting.bytes > 0


@pytest.mark.parametrize("kind", ["Classifier", "Regressor", "Ranker"])
def test_the_estimators_take_lightgbms_arguments(kind):
    ours, theirs = (
        getattr(lib, f"DaskLGBM{kind}") for lib in (lgb, pytest.importorskip("lightgbm"))
    )
    for method in {"__init__", "fit", "predict", "predict_proba", "to_local"} & vars(theirs).keys():
        own, wanted = (signature(getattr(cls, method)).parameters for cls in (ours, theirs))
        named = [p for p in wanted.values() if p.kind is not p.VAR_KEYWORD]
        defaults = [None if p.name == "subsample_freq" else p.default for p in named]
        assert [own[p.name].default for p in named] == defaults
        in_order = [p.name for p in named if p.kind is not p.KEYWORD_ONLY]
        assert list(own)[: len(in_order)] == in_order


def test_a_killed_worker_raises_and_the_checkpoint_resumes(client, table, tmp_path):
    (x, y), victim = table, sorted(client.nthreads())[1]
    params = SAMPLED | GOSS | {"snapshot_freq": 2, "output_model": str(tmp_path / "model")}

    def die(env):
        if env.iteration == 2 and distributed.get_worker().address == victim:
            os.kill(os.getpid(), signal.SIGKILL)

    began = time.monotonic()
    with pytest.raises(lgb.WorkerError, match=f"{victim} was lost"):
        lgb.dask.train(params, lgb.dask.Dataset(dealt(client, x, CUTS, 3), y), 5, callbacks=[die])
    assert time.monotonic() - began < 30
    client.wait_for_workers(4)
    wait_until_idle(client)

    (checkpoint,) = tmp_path.iterdir()
    train_set = lgb.dask.Dataset(dealt(client, x, CUTS, 2), y)
    resumed = lgb.dask.train(params, train_set, 3, init_model=checkpoint)
    assert text(resumed) == text(lgb.train(params, lgb.Dataset(x, y), 5))


def test_predictions_take_offsets_and_the_options_of_a_call(client, table):
    x, y = table
    model = lgb.LGBMClassifier(n_estimators=6, **QUICK).fit(x, y > 0)
    booster, rows = model.booster_, da.from_array(x, chunks=(250, -1))
    expected = booster.predict(x, init_score=y)
    for offsets in y, da.from_array(y, chunks=70):
        np.testing.assert_array_equal(lgb.dask.predict(booster, rows, init_score=offsets), expected)
    with pytest.raises(lgb.LightGBMError, match="init_score is for 9 rows"):
        lgb.dask.predict(booster, rows, init_score=y[:9])

    frame = dd.from_pandas(pd.DataFrame(x).add_prefix("x").assign(offset=y), 3)
    found = lgb.dask.predict(booster, frame.drop(columns="offset"), init_score=y)
    np.testing.assert_array_equal(found.compute(), expected)
    shuffled = frame.shuffle("x4")
    found = lgb.dask.predict(booster, shuffled.drop(columns="offset"), init_score=shuffled.offset)
    np.testing.assert_array_equal(np.sort(found.compute()), np.sort(expected))

    options = {"pred_early_stop": True, "pred_early_stop_freq": 1, "pred_early_stop_margin": 0.3}
    options["predict_disable_shape_check"] = True
    found = lgb.dask.predict(booster, rows[:, :3], **options)
    np.testing.assert_array_equal(found, booster.predict(x[:, :3], **options))


def test_a_ranker_takes_ids_that_lie_together(client, table):
    x, y = table
    rows, qid = da.from_array(x, chunks=(250, -1)), np.arange(ROWS) // 35 * -3
    fields = {"qid": qid.astype(str), "position": np.arange(ROWS) % 4}
    params = QUICK | {"n_estimators": 2, "validation_fraction": 0.2, "metric": "mrr"}
    local = lgb.LGBMRanker(**params).fit(x, grades(y), **fields)
    model = lgb.DaskLGBMRanker(**params).fit(rows, grades(y), **fields)
    assert (text(model), model.best_score_) == (text(local), local.best_score_)
    with pytest.raises(lgb.LightGBMError, match="share a qid must lie together"):
        lgb.dask.Dataset(rows, y, qid=np.arange(ROWS) % 7)


def test_num_gpu_is_for_fits_without_dask(client, table):
    rows = lgb.dask.Dataset(da.from_array(table[0]), table[1])
    with pytest.raises(lgb.LightGBMError, match="A Dask worker trains on one GPU"):
        lgb.dask.train({"num_gpu": 2}, rows)
