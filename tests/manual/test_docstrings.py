"""`help()` and the site describe every public call, and each of its arguments.

A method that only gpu_gbm calls says `:meta private:` in its docstring, which also keeps it off the
site.
"""

import inspect
import re
from operator import attrgetter

import pytest

import gpu_gbm
from tests.manual.pages import ROOT

ESTIMATORS = ["Model", "Classifier", "Regressor", "Ranker"]
PUBLIC = [
    *(name for name in gpu_gbm.__all__ if name != "basic"),
    "callback.CallbackEnv",
    "GBMSurvival",
    *(f"GBM{kind}" for kind in ESTIMATORS),
    *(f"dask.{name}" for name in ("Dataset", "predict", "train")),
    *(f"dask.DaskLGBM{kind}" for kind in ESTIMATORS[1:]),
]
SECTION = re.compile(r"^Parameters\n-+\n(.*?)(?:\n\n|\Z)", re.MULTILINE | re.DOTALL)
ENTRY = re.compile(r"^\**(\w[\w, ]*?)(?: : .+)?\n    \S", re.MULTILINE)


def is_ours(function):
    return inspect.isfunction(function) and function.__module__.startswith("gpu_gbm")


def arguments(function):
    return [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]


def calls(name):
    """Each call under a public name: its own name, its docstring and its arguments."""
    public = attrgetter(name)(gpu_gbm)
    if not inspect.isclass(public):
        yield name, inspect.getdoc(public), arguments(public)
        return
    constructor = next(filter(is_ours, [public.__init__, public.__new__]), None)
    texts = [public.__doc__, constructor and constructor.__doc__]
    text = "\n\n".join(inspect.cleandoc(text) for text in texts if text)
    yield name, text, arguments(constructor) if constructor else []
    for member, method in inspect.getmembers(public):
        method = getattr(method, "__func__", method)
        if is_ours(method) and not member.startswith("_"):
            yield f"{name}.{member}", inspect.getdoc(method), arguments(method)


@pytest.mark.parametrize("name", [*PUBLIC, *(f"LGBM{kind}" for kind in ESTIMATORS)])
def test_every_argument_is_described(name):
    described, expected = {}, {}
    for call, text, names in calls(name):
        assert text, f"{call} has no docstring"
        if ":meta private:" not in text:
            entries = ENTRY.findall("\n".join(SECTION.findall(text)))
            described[call] = sorted(name for entry in entries for name in entry.split(", "))
            expected[call] = sorted(names)
    assert described == expected


def test_the_site_lists_every_public_name():
    pages = "".join(page.read_text() for page in (ROOT / "docs" / "reference").glob("*.rst"))
    assert set(re.findall(r"^\.\. auto\w+:: gpu_gbm\.(\S+)", pages, re.MULTILINE)) == set(PUBLIC)
    assert {f"dask.{name}" for name in gpu_gbm.dask.__all__} <= set(PUBLIC)
