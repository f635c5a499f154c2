"""What a tree may cost in launches, waits, copies and memory. A slow design fails here."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import gpu_gbm as lgb
from gpu_gbm.errors import DeviceError
from tests.support.losses import problem_for
from tests.support.problems import smooth

ITERATIONS = 4


def steady_state(emulator, problem, validation=False):
    """The counters of some iterations, after the first have compiled and captured."""
    params = {"device_type": "cuda", "verbose": -1} | problem.params
    booster = lgb.Booster(params, problem.dataset())
    if validation:
        booster.add_valid(problem.dataset(), "validation")
    booster.update()
    booster.eval_valid()
    with emulator.counting() as counted:
        for _ in range(ITERATIONS):
            booster.update()
            booster.eval_valid()
    return counted


@pytest.mark.parametrize(("leaves", "rounds"), [(31, 12), (255, 24)])
def test_a_tree_takes_few_rounds_and_one_wait(emulator, leaves, rounds):
    problem = smooth(rows=4000, num_leaves=leaves, min_data_in_leaf=3, max_bin=15)
    counted = steady_state(emulator, problem)
    assert counted.kernel_launches + counted.array_operations <= 3 * ITERATIONS
    assert counted.graph_launches <= 2 * ITERATIONS
    assert counted.graph_kernels <= (4 + 4 * rounds) * ITERATIONS
    assert counted.host_waits <= ITERATIONS
    assert counted.bytes_to_device == 0
    assert counted.bytes_to_host <= counted.host_waits * (100 + 80 * leaves)


@pytest.mark.parametrize(
    ("params", "is_validated", "launches"),
    [
        ({"objective": "binary"}, False, 3),
        ({"objective": "binary", "early_stopping_round": 3}, True, 9),
        ({"objective": "binary", "metric": "auc", "bagging_fraction": 0.7}, True, 14),
        ({"objective": "l1"}, True, 10),
        ({"objective": "binary", "feature_fraction": 0.5}, False, 3),
    ],
)
def test_a_fit_waits_once_in_ten_iterations(emulator, params, is_validated, launches):
    problem = smooth(rows=150, num_leaves=2, max_bin=7, learning_rate=0.01, **params)
    problem.y = problem.y > 0 if params["objective"] == "binary" else problem.y

    def counters(rounds):
        options = {"valid_sets": [problem.dataset()], "callbacks": [lgb.record_evaluation({})]}
        settings = problem.params | {"device_type": "cuda", "verbose": -1}
        with emulator.counting() as counted:
            model = lgb.train(
                settings, problem.dataset(), rounds, **options if is_validated else {}
            )
        assert model.num_trees() == rounds
        return counted.host_waits, counted.kernel_launches

    counters(1)  # proves the device
    waits, launched = np.subtract(counters(52), counters(2)) / 50
    assert waits <= 0.1
    assert launched <= launches


@pytest.mark.parametrize("job", ["folds", "parameter sets"])
def test_five_fits_grow_in_the_launches_of_one(emulator, job):
    problem = smooth(rows=300, num_leaves=4, max_bin=7, learning_rate=0.01)
    params = problem.params | {"device_type": "cuda", "verbose": -1, "early_stopping_round": 50}
    sets = [params | {"lambda_l2": penalty} for penalty in range(5)]
    jobs = {
        "one": lambda data, rounds: lgb.train(params, data, rounds, problem.dataset()),
        "folds": lambda data, rounds: lgb.cv(params, data, rounds),
        "parameter sets": lambda data, n: lgb.train_many(sets, data, n, problem.dataset()),
    }

    def counters(name, rounds):
        with emulator.counting() as counted:
            jobs[name](problem.dataset(), rounds)
        return counted.graph_launches, counted.graph_kernels, counted.host_waits

    counters("one", 1)  # proves the device
    one, five = (np.subtract(counters(name, 22), counters(name, 2)) / 20 for name in ("one", job))
    assert five[0] == one[0]
    assert five[1] <= 1.3 * one[1]  # the deepest tree sets the number of steps
    assert five[2] <= 0.5


def test_classes_share_their_launches(emulator):
    problem = smooth(objective="multiclass", num_class=7, num_leaves=4, max_bin=15)
    problem.y = np.digitize(problem.y, np.linspace(-1, 1, 6))
    counted = steady_state(emulator, problem)
    assert counted.kernel_launches + counted.array_operations <= 5 * ITERATIONS
    assert counted.host_waits == ITERATIONS


@pytest.mark.parametrize(
    ("objective", "metric", "launches"),
    [
        ("binary", "binary_logloss", 10),
        ("binary", "auc", 12),
        ("binary", "average_precision", 14),
        ("multiclass", "auc_mu", 23),
        ("lambdarank", "ndcg", 30),
    ],
)
def test_validation_stays_on_the_device(emulator, objective, metric, launches):
    problem = problem_for(objective, metric=metric)
    counted = steady_state(emulator, problem, validation=True)
    assert counted.host_waits <= 2 * ITERATIONS
    assert counted.kernel_launches + counted.array_operations <= launches * ITERATIONS
    trees = problem.params.get("num_class", 1) * ITERATIONS
    assert counted.bytes_to_device + counted.bytes_to_host <= 500 * trees


@pytest.mark.parametrize(
    ("objective", "launches", "waits"),
    [("tweedie", 3, 1), ("mape", 5, 1), ("lambdarank", 12, 1), ("rank_xendcg", 11, 1)],
)
def test_an_objective_takes_few_launches(emulator, objective, launches, waits):
    counted = steady_state(emulator, problem_for(objective))
    assert counted.kernel_launches + counted.array_operations <= launches * ITERATIONS
    assert counted.host_waits <= waits * ITERATIONS


def peak_bytes(emulator, problem, **params):
    data = problem.dataset()
    data.params = {"device_type": "cuda", "verbose": -1}
    data.construct()
    with emulator.counting() as counted:
        lgb.Booster(problem.params | params, data)
    return counted.peak_bytes


def test_the_pool_keeps_to_its_size(emulator):
    problem = smooth(rows=2000, columns=300, num_leaves=63)
    least, bounded, free = (
        peak_bytes(emulator, problem, histogram_pool_size=size) for size in (1e-6, 8, -1)
    )
    assert least < bounded <= least + 8 * 2**20 < free


def test_the_pool_shrinks_to_the_card(emulator):
    problem = smooth(rows=1200, columns=300, num_leaves=4)
    emulator.cap_memory(24 * 2**20)
    assert problem.file("cuda", rounds=1) == problem.file("cpu", rounds=1)


def test_a_pool_that_was_asked_for_shrinks_too(emulator):
    problem = smooth(rows=1200, columns=300, num_leaves=40, histogram_pool_size=500)
    emulator.cap_memory(24 * 2**20)
    assert problem.file("cuda", rounds=1) == problem.file("cpu", rounds=1)


@pytest.mark.parametrize(
    ("columns", "params", "megabytes", "message"),
    [
        (4, {"num_leaves": 50_000, "min_data_in_leaf": 1}, 32, r"Growing trees needs [\d,]+ bytes"),
        (4, {"objective": "multiclass", "num_class": 50}, 32, "Training needs 61,200,000 bytes"),
        (60, {}, 4, r"is full.*allocating [\d,]+ bytes"),
    ],
)
def test_a_fit_that_cannot_have_its_memory_says_how_much(
    emulator, columns, params, megabytes, message
):
    problem, before = smooth(rows=100_000, columns=columns, **params), emulator.live_bytes
    emulator.cap_memory(megabytes * 2**20)
    with pytest.raises(DeviceError, match=f"{message}.*use fewer rows"):
        problem.train("cuda")
    assert smooth(num_leaves=3).train("cuda", rounds=1).num_trees() == 1
    assert emulator.live_bytes <= before + 4096


def test_sparse_memory_follows_the_entries(emulator):
    """The text workload's proportions: as many columns as rows, and 50 entries in each."""

    def peak(rows):
        rng = np.random.default_rng(0)
        words = (rows ** rng.random((rows, 50))).astype(np.int32).ravel() - 1
        x = csr_array((np.ones(len(words), np.float32), words, np.arange(rows + 1) * 50))
        params = {"device_type": "cuda", "objective": "binary", "num_leaves": 2, "verbose": -1}
        with emulator.counting() as counted:
            lgb.train(params, lgb.Dataset(x, rng.random(rows) < 0.5), 1)
        return counted.peak_bytes

    assert peak(4000) - peak(2000) < 2000 * 8000


def test_a_finished_fit_holds_no_device_memory(emulator):
    problem = smooth(num_leaves=3)
    problem.train("cuda", rounds=1)
    before = emulator.live_bytes
    model = problem.train("cuda", rounds=1)
    assert (model.num_trees(), emulator.live_bytes) == (1, before)
