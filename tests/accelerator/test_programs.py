"""Whole programs under the accelerator. Each has its own process, since it cannot be undone."""

from pathlib import Path

import pytest

from tests.support.processes import python

PROGRAMS = Path(__file__).with_name("programs")
RUN = ("-m", "gpu_gbm", "run")
WITHOUT_GPU_GBM = (
    "import runpy, sys; sys.modules['gpu_gbm'] = None; del sys.argv[0]; "
    f"sys.path.insert(0, {str(PROGRAMS)!r}); runpy.run_path(sys.argv[0], run_name='__main__')"
)


def test_run_hands_arguments_input_and_status_through(tmp_path):
    script = tmp_path / "my script.py"
    script.write_text("import sys; print(__name__, sys.argv[1:], input()); sys.exit(7)")
    done = python(*RUN, script, "--help", "a=b", "two words", status=7, input="typed")
    assert done.stdout == "__main__ ['--help', 'a=b', 'two words'] typed\n"
    (line,) = done.stderr.splitlines()
    assert line.startswith("[gpu_gbm] Standing in for LightGBM, on cpu")
    assert python(*RUN, "-m", script.stem, cwd=tmp_path, status=7, input="x").stdout.endswith("x\n")


def test_submodules_and_version_checks():
    program = """
import importlib.metadata, importlib.util, sys
import lightgbm, gpu_gbm
assert "sklearn" not in sys.modules
from lightgbm import *
from lightgbm.basic import Booster as Base, LightGBMError
from lightgbm.callback import CallbackEnv
from lightgbm.compat import pd_DataFrame
from lightgbm.engine import CVBooster
from lightgbm.plotting import plot_tree
assert issubclass(Base, gpu_gbm.Booster) and lightgbm.sklearn.LGBMRanker is LGBMRanker
assert importlib.util.find_spec("lightgbm").origin == lightgbm.__file__
assert importlib.metadata.requires("lightgbm") == ["gpu_gbm"]
print(lightgbm.__version__, importlib.metadata.version("lightgbm"), LGBMRegressor(max_depth=3))
gpu_gbm.accelerate()
"""
    pytest.importorskip("distributed")
    done = python(*RUN, "-c", program)
    assert done.stdout == "4.7.0 4.7.0 LGBMRegressor(max_depth=3)\n"
    assert done.stderr.count("Standing in") == 1


def test_the_estimators_and_a_loaded_model_have_lightgbms_parameters():
    pytest.importorskip("lightgbm")
    program = """
import lightgbm as lgb, numpy as np, pandas as pd
X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a b", "c"])
model = lgb.LGBMRegressor(n_estimators=30, validation_fraction=0.5, verbose=-1).fit(X, X["c"])
loaded = lgb.Booster(model_str=model.booster_.model_to_string())
print(sorted(lgb.LGBMClassifier().get_params().items()), model.evals_result_, model.n_estimators_)
print(repr(model.feature_names_in_), dict(model.best_score_["absent"]))
print(hasattr(loaded, "train_set"), hasattr(model.booster_, "valid_sets"))
print(model.__sklearn_tags__().target_tags)
print([loaded.params[name] for name in ("deterministic", "tree_learner", "bagging_freq")])
"""
    assert python(*RUN, "-c", program).stdout == python("-c", program).stdout


def test_importing_gpu_gbm_changes_nothing():
    program = (
        "import os, sys; before = dict(os.environ), list(sys.path); import gpu_gbm; "
        "print(before == (dict(os.environ), sys.path), 'lightgbm' in sys.modules)"
    )
    done = python("-c", program)
    assert (done.stdout, done.stderr) == ("True False\n", "")


def test_it_is_an_error_if_lightgbm_came_first():
    pytest.importorskip("lightgbm")
    done = python("-c", "import lightgbm, gpu_gbm; gpu_gbm.accelerate()", status=1)
    assert "LightGBM was imported before" in done.stderr


def test_a_notebook_loads_it_as_an_extension():
    pytest.importorskip("IPython")
    cells = "%load_ext gpu_gbm\nimport lightgbm\nprint(lightgbm.train.__module__)"
    done = python("-m", "IPython", "--quick", "--HistoryManager.enabled=False", "-c", cells)
    assert done.stdout.strip().endswith("gpu_gbm.engine")


@pytest.mark.parametrize(("kind", "count"), [("accelerate", 3), ("dask", 2)])
def test_child_processes_are_accelerated(kind, count):
    pytest.importorskip("distributed")
    done = python(*(RUN if kind == "dask" else ()), PROGRAMS / "children.py", kind)
    assert done.stdout == f"{[True] * count}\n"
    assert done.stderr.count("Standing in") == 1


@pytest.mark.parametrize(
    ("saver", "loader"),
    [(RUN, ("-c", WITHOUT_GPU_GBM)), ((), RUN), (RUN, RUN)],
    ids=["for lightgbm", "from lightgbm", "for itself"],
)
def test_models_and_pickles_pass_between_the_libraries(saver, loader, tmp_path):
    pytest.importorskip("lightgbm")
    python(*saver, PROGRAMS / "save_models.py", tmp_path)
    assert python(*loader, PROGRAMS / "load_models.py", tmp_path).stdout.endswith("checked 14\n")
