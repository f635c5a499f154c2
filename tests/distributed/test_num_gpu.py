"""With `num_gpu`, threads of this process train the model of one GPU, on the emulator's cards."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpu_gbm as lgb
from gpu_gbm.boosting import gpu_threads
from gpu_gbm.cli import main
from gpu_gbm.errors import DeviceError, InputError
from tests.support.problems import smooth

ROWS = 300
X, Y = (problem := smooth(ROWS)).x, problem.y
GRADES = np.digitize(Y, [0, 1])
QID = np.random.default_rng(0).integers(0, 25, ROWS)
QUICK = {"verbose": -1, "num_leaves": 4, "max_bin": 15, "bin_construct_sample_cnt": 200}
ONE, TWO = QUICK | {"device": "cpu"}, QUICK | {"device": "cuda", "num_gpu": 2}


@pytest.fixture(autouse=True)
def _leaves_no_thread():
    yield
    assert "gpu_gbm-gpu" not in [thread.name for thread in threading.enumerate()]


def outcome(params, train, valid=None, rounds=2, **arguments):
    history = {}
    record = [lgb.record_evaluation(history), *arguments.pop("callbacks", ())]
    model = lgb.train(params, train, rounds, valid, callbacks=record, **arguments)
    return model.model_to_string(), history


def frame():
    return pd.DataFrame({"a": X[:, 0], "town": np.array(["Pau", "Ulm", "Ayr"])[np.sort(GRADES)]})


CASES = {
    "goss": ({"boosting": "goss", "learning_rate": 1}, lambda: lgb.Dataset(X, Y, weight=GRADES)),
    "sparse": ({"objective": "l1"}, lambda: lgb.Dataset(sparse.csc_matrix(X * (X > 1)), Y)),
    "frame": ({"min_data_per_group": 5}, lambda: lgb.Dataset(frame(), np.sort(Y))),
    "subset": ({}, lambda: lgb.Dataset(X, Y).subset(np.arange(120))),
    "feature": ({"tree_learner": "feature"}, lambda: lgb.Dataset(X, Y)),
    "group": ({"objective": "lambdarank"}, lambda: lgb.Dataset(X, GRADES, group=[1, 0, 1, 298])),
    "qid": (
        {"objective": "xendcg", "bagging_fraction": 0.7},
        lambda: lgb.Dataset(X, GRADES, qid=QID),
    ),
    "by query": (
        {"objective": "lambdarank", "bagging_fraction": 0.7, "bagging_by_query": True},
        lambda: lgb.Dataset(X, GRADES, qid=QID, position=QID % 3),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_several_gpus_give_the_model_and_metrics_of_one(emulator, case):
    params, dataset = CASES[case]
    count = 2 + (case in ("group", "qid"))
    expected = outcome(ONE | params, dataset(), dataset())
    assert outcome(TWO | params | {"num_gpu": count}, dataset(), dataset()) == expected


def test_batches_have_one_reader_at_a_time(emulator):
    buffer = np.empty((100, 4))

    def batches():
        for first in range(0, ROWS, 100):
            buffer[:] = X[first : first + 100]
            time.sleep(0.002)  # another reader would now overwrite it
            yield buffer

    rows = np.arange(0, ROWS, 2)
    expected = outcome(ONE, lgb.Dataset(X, Y).subset(rows))
    assert outcome(TWO, lgb.Dataset(lgb.Batches(batches), Y).subset(rows)) == expected


@pytest.mark.parametrize("has_nccl", [True, False])
def test_each_listed_gpu_grows_trees_and_all_memory_is_freed(cuda, emulator, monkeypatch, has_nccl):
    monkeypatch.setattr(cuda._gpu.nccl(), "available", has_nccl)
    with cuda.active():
        on_gpu = cuda.to_device(X)
    gc.collect()
    before, pools = emulator.live_bytes, len(gpu_threads._BY_GPUS)
    with emulator.counting() as counted:
        model = lgb.train(QUICK | {"gpu_device_id_list": "2,1"}, lgb.Dataset(on_gpu, Y), 2)
    cards = {launch.card for launch in counted.launches if "histogram" in launch.kernel}
    assert cards == set(emulator.cards[1:])
    assert (emulator.live_bytes, len(gpu_threads._BY_GPUS)) == (before, pools)
    assert (model.device, model.device_reason) == ("cuda:2", "a GPU is usable; also on cuda:1")
    assert model.model_to_string() == outcome(ONE, lgb.Dataset(X, Y))[0]
    assert pickle.loads(pickle.dumps(model))._params.gpu_device_id_list == ()


def test_users_functions_run_once_on_all_rows_in_the_callers_thread(emulator):
    def run(params):
        calls = []

        def objective(scores, data):
            calls.append((threading.get_ident(), data is train, scores.tolist()))
            return scores - np.eye(3)[GRADES], np.ones_like(scores)

        def metric(scores, data):
            calls.append((threading.get_ident(), data is valid, scores.tolist()))
            return "first", float(scores[0, 0]), True

        @lgb.on_device
        def on_device(scores, data):
            return "dot", float((scores[:, 0] * data.get_label()).max()), True

        def callback(env):
            calls.append((threading.get_ident(), env.model.predict(X[:2]).tolist()))

        train, valid = lgb.Dataset(X, GRADES, qid=QID), lgb.Dataset(X[:1], [2])
        params = params | {"objective": objective, "num_class": 3}
        arguments = {"feval": [metric, on_device], "callbacks": [callback]}
        return outcome(params, train, [train, valid], **arguments), calls

    assert run(TWO) == run(ONE)


def test_early_stopping_schedules_and_an_earlier_model(emulator):
    earlier = lgb.train(ONE, lgb.Dataset(X, Y), 2)

    def run(params):
        calls = [lgb.early_stopping(1), lgb.reset_parameter(lambda_l2=lambda at: at)]
        sets = lgb.Dataset(X, Y), lgb.Dataset(X, -Y)
        return outcome(params, *sets, rounds=9, init_model=earlier, callbacks=calls)

    assert run(TWO) == (expected := run(ONE))
    assert len(expected[1]["valid_0"]["l2"]) == 2


def test_a_booster_can_be_driven_by_hand(emulator):
    def run(params):
        rows = lgb.Dataset(X, Y)
        booster = lgb.Booster(params | {"boosting": "dart", "skip_drop": 0}, rows)
        booster.update()
        booster.update()
        booster.rollback_one_iter()
        rows.set_label(-Y)
        booster.update()
        assert booster.train_set is rows
        return booster.eval(lgb.Dataset(X[:50], Y[:50]), "new"), booster.model_to_string()

    assert run(TWO) == run(ONE)


def test_folds_and_fits_in_other_threads_share_the_gpus(emulator, capsys):
    def run(params):
        return lgb.cv(params | {"verbose": 1}, lgb.Dataset(X, Y), 1, nfold=2)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, [TWO, TWO])) == [run(ONE)] * 2
    assert "through the host" not in capsys.readouterr().out


def test_an_estimator_and_the_command(emulator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame().assign(y=Y).to_parquet("rows.parquet")
    results = []
    for params in ONE, TWO:
        model = lgb.LGBMClassifier(n_estimators=1, validation_fraction=0.2, **params).fit(X, Y > 0)
        pairs = [f"{name}={value}" for name, value in params.items()]
        assert main(["train", "rows.parquet", "-t", "y", "-o", "m.txt", "num_trees=1", *pairs]) == 0
        results.append((model.booster_.model_to_string(), Path("m.txt").read_text()))
    assert model.booster_.device_reason.endswith("also on cuda:1")
    assert results[0] == results[1]


@pytest.mark.parametrize(("bad", "first"), [([250], 250), ([250, 20], 20)])
def test_an_error_on_any_gpu_ends_all(emulator, bad, first):
    label = np.where(np.isin(np.arange(ROWS), bad), np.nan, Y)
    booster = lgb.Booster(TWO | {"num_trees": 1}, lgb.Dataset(X, Y))
    with pytest.raises(InputError, match=f"label of row {first} is nan"):
        booster.add_valid(lgb.Dataset(X, label), "bad")
    booster.update()
    assert booster.valid_sets == []
    assert booster.model_to_string() == outcome(ONE, lgb.Dataset(X, Y), rounds=1)[0]


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_a_failure_or_ctrl_c_amid_a_tree_keeps_the_finished_ones(emulator, monkeypatch, error):
    reduce_scatter, boosters = gpu_threads.ThreadComm.reduce_scatter, []

    def failing(comm, shares):
        if comm.rank and boosters:
            monkeypatch.undo()
            if error is MemoryError:
                raise error
            os.kill(os.getpid(), signal.SIGINT)
            assert comm._failed.wait(30)
        return reduce_scatter(comm, shares)

    monkeypatch.setattr(gpu_threads.ThreadComm, "reduce_scatter", failing)
    with pytest.raises(error):
        lgb.train(TWO, lgb.Dataset(X, Y), 2, callbacks=[lambda env: boosters.append(env.model)])
    assert boosters[0].current_iteration() == 1
    boosters[0].update()
    assert boosters[0].model_to_string() == outcome(ONE, lgb.Dataset(X, Y))[0]


def test_a_script_without_a_guard_runs_once_and_needs_no_dask(emulator, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\n"
        "from tests.emulator import install\n"
        "install()\n"
        "sys.modules['dask'] = sys.modules['distributed'] = None\n"
        "import numpy as np, gpu_gbm as lgb\n"
        "print('started')\n"
        "rows = lgb.Dataset(np.arange(99.0)[:, None], np.arange(99))\n"
        f"kept = lgb.train({TWO}, rows, 1, keep_training_booster=True)\n"
        "print(kept.device_reason)\n"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True, check=False
    )
    assert (done.stdout, done.stderr) == ("started\ndevice_type is cuda; also on cuda:1\n", "")


@pytest.mark.parametrize("device_type", ["cpu", "auto"])
def test_the_cpu_ignores_num_gpu(device_type):
    params = QUICK | {"device": device_type, "num_gpu": 8}
    assert outcome(params, lgb.Dataset(X, Y)) == outcome(ONE, lgb.Dataset(X, Y))


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"num_gpu": 4}, DeviceError, "num_gpu is 4, but CUDA sees only 3"),
        ({"gpu_device_id_list": [0, 7]}, DeviceError, "there is no GPU 7"),
        ({"gpu_device_id_list": [1, 1]}, InputError, "distinct GPUs"),
        ({"gpu_device_id_list": [0, 1, 2]}, InputError, "num_gpu=2 contradicts"),
        ({"gpu_device_id_list": [0, 1], "gpu_device_id": 2}, InputError, "GPU 2 is asked for"),
        ({"max_conflict_rate": 0.1}, InputError, "max_conflict_rate"),
    ],
)
def test_what_cannot_be_done_is_named(emulator, params, error, message):
    with pytest.raises(error, match=message):
        lgb.train(TWO | params, lgb.Dataset(X, Y), 1)


def test_the_gpus_cannot_change_or_be_used_from_inside_a_step(emulator):
    booster = lgb.Booster(TWO, lgb.Dataset(X, Y))
    with pytest.raises(InputError, match="num_gpu cannot change"):
        booster.reset_parameter({"num_gpu": 3})
    with pytest.raises(InputError, match="cannot train or evaluate on the same GPUs"):
        booster.eval_train(lambda scores, data: booster.eval_train())
