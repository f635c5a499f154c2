"""`forcedbins_filename` gives the bins that it gives in LightGBM."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import gpu_gbm as lgb
from gpu_gbm.errors import InputError
from gpu_gbm.params import Params
from tests.support.forcing import written
from tests.support.problems import Problem, fields, smooth

lightgbm = pytest.importorskip("lightgbm")


def edges_file(folder, **edges):
    entries = [{"feature": int(name[1:]), "bin_upper_bound": own} for name, own in edges.items()]
    return written(folder, entries)


def edges_of(backend, x, **params):
    bins = lgb.Dataset(x, np.zeros(x.shape[0]))._builder().table(backend, Params.parse(params)).bins
    return [own.tolist() for own in np.split(bins.values, bins.starts[1:-1])]


@pytest.mark.parametrize("seed", range(24))
def test_same_bins_as_lightgbm(tmp_path, seed):
    """A tree of enough leaves splits at every edge that has rows on both sides."""
    rng = np.random.default_rng(seed)
    x = rng.normal(rng.choice([-9, 0, 1, 9]), 2, 400).round(rng.choice([0, 1, 6]))
    x[rng.random(400) < rng.choice([0, 0.3])] = 0
    y = x + 100
    x[rng.random(400) < rng.choice([0, 0.1])] = np.nan
    bounds = rng.normal(np.nanmean(x), 3, rng.integers(1, 9)).round(1).tolist()
    params = {
        "forcedbins_filename": edges_file(tmp_path, f0=[*dict.fromkeys(bounds), 0]),
        "max_bin": int(rng.choice([4, 8, 15, 40])),
        "min_data_in_bin": int(rng.choice([1, 3, 20])),
        "use_missing": seed % 4 > 0,
    }
    params |= {"min_data_in_leaf": 1, "num_leaves": 50, "learning_rate": 1}
    problem = Problem(x[:, None], np.where(np.isnan(x), 0, y), params)
    ours, theirs = problem.train(rounds=1), problem.train_lightgbm(lightgbm, rounds=1)
    np.testing.assert_allclose(ours.predict(problem.x), theirs.predict(problem.x), atol=1e-4)
    assert fields(ours, "num_leaves") == fields(theirs, "num_leaves")


def test_edges_are_kept_exactly_in_any_form_of_input(backend, tmp_path):
    x = smooth(columns=3).x.astype(np.float32)
    x[::2] = 0
    params = {"forcedbins_filename": edges_file(tmp_path, f1=[0.3, -1.1, 7]), "max_bin": 12}
    plain, forced = edges_of(backend, x, max_bin=12), edges_of(backend, x, **params)
    assert {0.3, -1.1, 7} < set(forced[1])
    assert len(forced[1]) <= 12
    assert forced[::2] == plain[::2]
    assert edges_of(backend, sparse.csr_array(x), **params) == forced


def test_zero_keeps_a_bin_to_itself_where_it_is_missing(cpu, tmp_path):
    x = np.arange(50.0)[:, None]
    path = edges_file(tmp_path, f0=[-5])
    edges = edges_of(cpu, x, forcedbins_filename=path, zero_as_missing=True)[0]
    assert edges[:3] == pytest.approx([-5, -1e-35, 1e-35], rel=1e-6, abs=0)


def test_a_dataset_is_binned_again_when_the_edges_change(tmp_path):
    x = np.arange(1.0, 101)[:, None]
    data = lgb.Dataset(x, x[:, 0])
    for edge in 30.25, 60.25:
        params = {"forcedbins_filename": edges_file(tmp_path, f0=[edge]), "max_bin": 3}
        assert fields(lgb.train(params, data, 1), "threshold", float)[0].tolist() == [edge]
        data = pickle.loads(pickle.dumps(data))


def test_edges_that_cannot_be_kept_are_reported(tmp_path, capsys):
    problem = smooth(columns=2, max_bin=5, verbose=0)
    problem.x[:, 1], problem.categorical = np.arange(600) % 3, [1]
    problem.train(forcedbins_filename=edges_file(tmp_path, f0=[1, 2, 3], f1=[1]))
    messages = "".join(capsys.readouterr())
    assert "Feature 0 keeps only the first 2 of its 3" in messages
    assert "Feature 1 is categorical" in messages


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"feature": 0}, "must hold a list"),
        ([[0, 1]], "entry 0 must be an object"),
        ([{"feature": 0, "bin_upper_bounds": [1]}], "Did you mean 'bin_upper_bound'"),
        ([{"feature": 0, "bin_upper_bound": 1}], "needs a list"),
        ([{"feature": 0, "bin_upper_bound": [1, None]}], "finite number, not None"),
        ([{"feature": 4, "bin_upper_bound": [1]}], "columns are 0 to 3"),
        ([{"feature": "Colum_1", "bin_upper_bound": [1]}], "Did you mean 'Column_1'"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, contents, message):
    with pytest.raises(InputError, match=f"forcedbins_filename .*{message}"):
        smooth().train(forcedbins_filename=written(tmp_path, contents))
