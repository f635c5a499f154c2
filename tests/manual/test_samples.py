"""Every Python sample and `gpu-gbm` line in the manual runs, and prints what the page shows.

A page's samples share a namespace and a folder. Those that need a GPU run apart from the others, on
the emulator if there is none. `--rewrite-manual` puts the new output and pictures into the pages.
"""

import re
import shlex
import shutil
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

from gpu_gbm import cli, selfcheck
from tests.manual.pages import PAGES, name_of, samples_of
from tests.support import processes

DEVICE_LINE = re.compile(r"^\[gpu_gbm\] Training on .*\n", re.MULTILINE)  # differs by machine
LANGUAGES = {"python", "sh", "text", "dockerfile", "{toctree}"}


def commands(sample):
    """The arguments of each `gpu-gbm` command in a shell sample."""
    parts = re.split(r"\n|&&", sample.code) if sample.language == "sh" else []
    lines = [shlex.split(part, comments=True) for part in parts]
    return [words[1:] for words in lines if words[:1] == ["gpu-gbm"]]


def python(*arguments):
    """The accelerator cannot be turned off, so its samples get a process of their own."""
    print(processes.python(*arguments).stdout, end="")


def runnable(page, on_gpu):
    samples = [one for one in samples_of(page) if one.language == "python" or commands(one)]
    return [one for one in samples if one.needs_gpu == on_gpu]


@pytest.fixture(autouse=True)
def _readers_files(tmp_path, monkeypatch):
    """A folder with the files that the pages ask the reader to bring."""
    monkeypatch.chdir(tmp_path)
    rng, rows = np.random.default_rng(0), 300
    flights = pd.DataFrame({"flight_id": range(rows), "hour": rng.integers(5, 24, rows)})
    flights["carrier"] = rng.choice(["AA", "DL", "UA"], rows)
    flights["late"] = (rng.random(rows) < flights["hour"] / 30).astype(int)
    for name in ("flights.csv", "june.csv", "july.csv"):
        flights.to_csv(name, index=False)
    flights.to_parquet("flights.parquet")
    for name in ("binary.train", "binary.test"):
        flights[["late", "hour"]].to_csv(name, sep="\t", header=False, index=False)
    Path("train.conf").write_text("objective = binary\ndata = binary.train\n")
    Path("train.py").write_text("import lightgbm\nassert lightgbm.accelerated\n")
    yield
    plt.close("all")


@contextmanager
def small_cluster():
    """The current client, in place of the one that gpu_gbm would start and never close."""
    from distributed import Client

    from gpu_gbm.dask.cluster import local_cluster
    from tests.support.clusters import quick_starts

    with (
        quick_starts(),
        local_cluster(n_workers=2, threads_per_worker=1) as cluster,
        closing(Client(cluster)),
    ):
        yield


@pytest.fixture
def run(capsys, request):
    rewrites = request.config.getoption("rewrite_manual")

    def run(page, samples):
        namespace = {"__name__": "__main__"}
        for sample in samples:
            if "accelerate()" in sample.code:
                python("-c", sample.code)
            elif sample.language == "python":  # padded, so that a traceback has the page's lines
                exec(compile("\n" * sample.line + sample.code, page, "exec"), namespace)
            for words in commands(sample):
                if words[0] == "run":
                    python("-m", "gpu_gbm", *words)
                else:
                    assert cli.main(words) == 0, f"{words}: {capsys.readouterr().err}"
            printed = DEVICE_LINE.sub("", capsys.readouterr().out).expandtabs()
            if sample.output is not None and rewrites:
                shown = f"{sample.code}```\n\n```text\n"
                text = page.read_text(encoding="utf-8")
                page.write_text(text.replace(shown + sample.output, shown + printed), "utf-8")
            elif sample.output is not None:
                assert printed == sample.output, f"{name_of(page)}:{sample.line}"
        for picture in Path().glob("*.png"):
            if rewrites and f"]({picture})" in page.read_text(encoding="utf-8"):
                shutil.copy(picture, page.parent)

    return run


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page, False)], ids=name_of)
def test_the_samples_of_a_page(page, run):
    samples = runnable(page, on_gpu=False)
    with small_cluster() if any("dask" in one.code for one in samples) else nullcontext():
        run(page, samples)


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page, True)], ids=name_of)
def test_the_gpu_samples_of_a_page(page, run, cuda, monkeypatch):
    # One check stands for `info --check`, which test_selfcheck.py runs whole.
    monkeypatch.setattr(selfcheck, "KERNELS", dict([next(iter(selfcheck.KERNELS.items()))]))
    monkeypatch.setattr(selfcheck, "random_models", lambda count: {})
    run(page, runnable(page, on_gpu=True))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_sample_escapes_by_its_label_or_its_indent(page):
    assert {sample.language for sample in samples_of(page)} <= LANGUAGES
    assert not re.search(r"^ +```", page.read_text(encoding="utf-8"), re.MULTILINE)
