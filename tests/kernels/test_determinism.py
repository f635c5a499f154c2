"""The same data and parameters give the same model file, however and wherever it is trained."""

import numpy as np
import pytest

from gpu_gbm.backend.tree import state
from gpu_gbm.cpu_fallback import spin_barrier
from gpu_gbm.cpu_fallback.tree import expansion, grower
from tests.support.forcing import forced_and_penalized
from tests.support.problems import Problem, random_problem, smooth


@pytest.mark.parametrize("seed", range(40))
def test_devices_agree(cuda, seed):
    problem = random_problem(seed)
    assert problem.file("cuda", rounds=2) == problem.file("cpu", rounds=2)


@pytest.mark.parametrize("seed", range(400, 406))
def test_devices_agree_under_forcing_and_cegb(cuda, seed, tmp_path):
    problem = forced_and_penalized(random_problem(seed), seed, tmp_path)
    assert problem.file("cuda", rounds=2) == problem.file("cpu", rounds=2)


@pytest.mark.parametrize("seed", range(420, 440))
def test_forcing_and_cegb_do_not_depend_on_how_the_fit_runs(monkeypatch, seed, tmp_path):
    problem = forced_and_penalized(random_problem(seed), seed, tmp_path)
    expected = problem.file(num_threads=1)
    assert problem.file(histogram_pool_size=1e-6) == expected
    assert problem.file(enable_bundle=False, is_enable_sparse=False) == expected
    monkeypatch.setattr(state, "MAX_TASKS", 1)
    monkeypatch.setattr(expansion, "COUNTED_PER_THREAD", 7)
    assert problem.file(num_threads=3) == expected


@pytest.mark.parametrize("seed", range(100, 108))
@pytest.mark.parametrize("card", ["cuda:1", "cuda:2"], ids=["64 KB", "99 KB"])
def test_cards_with_less_shared_memory_agree(emulator, card, seed):
    problem = random_problem(seed)
    assert problem.file(card, rounds=2) == problem.file("cpu", rounds=2)


@pytest.mark.parametrize("seed", range(200, 230))
def test_runs_and_pool_sizes_agree(seed):
    problem = random_problem(seed)
    files = {problem.file(rounds=5, histogram_pool_size=size) for size in (-1, -1, 1e-6, 0.3)}
    assert len(files) == 1


@pytest.mark.parametrize("objective", ["regression", "binary", "multiclass"])
def test_thread_counts_agree(objective):
    problem = smooth(rows=250_000, columns=6, objective=objective, num_leaves=63)
    problem.x[:, 3] = np.floor(np.abs(problem.x[:, 0]) * 200)
    problem.categorical = [3]
    if objective != "regression":
        problem.y = np.digitize(problem.y, [0] if objective == "binary" else [0, 1])
        problem.params["num_class"] = 1 if objective == "binary" else 3
    assert len({problem.file(num_threads=threads) for threads in (1, 2, 7)}) == 1


def test_guessing_does_not_change_the_tree(device, monkeypatch):
    problem = smooth(rows=2000, num_leaves=20)
    in_rounds = problem.file(device, rounds=2)
    monkeypatch.setattr(state, "MAX_TASKS", 1)
    assert problem.file("cpu", rounds=2) == in_rounds


def test_devices_agree_on_nodes_of_many_chunks(cuda):
    problem = smooth(rows=70_000, columns=3, num_leaves=6, objective="binary")
    problem.y = problem.y > 0
    assert problem.file("cuda", rounds=2) == problem.file("cpu", rounds=2)


@pytest.mark.parametrize("levels", [257, 1025, 20_000])
def test_devices_agree_on_columns_too_large_for_shared_memory(cuda, levels):
    rng = np.random.default_rng(levels)
    level = np.tile(np.arange(levels), 4)
    y = rng.normal(size=levels)[level]
    params = {"num_leaves": 4, "cat_smooth": 1, "min_data_per_group": 4, "max_cat_threshold": 70}
    problem = Problem(np.column_stack([level, rng.normal(size=len(y))]), y, params, None, [0])
    assert problem.file("cuda", rounds=1) == problem.file("cpu", rounds=1)


@pytest.mark.parametrize("levels", [7, 31, 32, 63, 64, 65, 130, 250])
@pytest.mark.parametrize(("most", "gap"), [(32, 1), (33, 7), (200, 30)])
def test_devices_agree_on_the_order_of_levels(cuda, levels, most, gap):
    """Many levels tie, some are too small to count, and sets may take several warps' worth."""
    rng = np.random.default_rng([levels, most])
    level = np.repeat(np.arange(levels), rng.choice([1, 4, 4, 9], levels))
    y = rng.choice([-2, -1, 0, 1, 2], levels)[level] * rng.choice([-1, 1])
    params = {"max_cat_threshold": most, "min_data_per_group": gap, "cat_smooth": 2}
    params |= {"min_data_in_leaf": 1, "min_data_in_bin": 1, "boost_from_average": False}
    problem = Problem(level[:, None], y, params | {"num_leaves": 5}, None, [0])
    assert problem.file("cuda", rounds=2) == problem.file("cpu", rounds=2)


def test_devices_agree_on_thousands_of_leaves(cuda):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 12, (9000, 4))
    problem = Problem(x, rng.normal(size=len(x)), {"num_leaves": 4500, "min_data_in_leaf": 1})
    on_cpu = problem.file("cpu", rounds=1)
    assert "num_leaves=4500" in on_cpu
    assert problem.file("cuda", rounds=1) == on_cpu


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"boost_from_average": False},
        {"lambda_l1": 3, "lambda_l2": 1e-30, "min_sum_hessian_in_leaf": 40},
        {"lambda_l2": 1e40},
    ],
)
def test_the_devices_screen_cuts_differently_and_pick_the_same(cuda, params):
    """Columns have near twins, whose gains a careless rounding would swap."""
    problem = smooth(rows=500, columns=2, num_leaves=8, **params)
    problem.x = np.hstack([problem.x, -problem.x, np.round(problem.x, 2)])
    problem.y += 300
    assert problem.file("cuda", rounds=2) == problem.file("cpu", rounds=2)


@pytest.mark.parametrize("seed", range(300, 320))
def test_a_crew_of_more_threads_than_cores_agrees(monkeypatch, seed):
    """Many threads join every step, and nodes are cut into chunks of few rows."""
    problem = random_problem(seed)
    alone, traits = problem.file(num_threads=1), grower.Traits
    monkeypatch.setattr(spin_barrier, "WAKING_EFFORT", 1)
    monkeypatch.setattr(grower, "Traits", lambda **given: traits(**given | {"min_chunk": 16}))
    assert problem.file(num_threads=6) == alone
