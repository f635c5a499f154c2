"""The benchmarks run, at a tiny scale, and judge their bars correctly."""

import json
import re

import numpy as np
import pytest

pytest.importorskip("sklearn")

from bench import objectives, prediction, speed, streaming, workloads
from bench.report import Report
from bench.trial import NoResult, Result
from tests.losses import BUILT_IN


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_workload_has_its_rows_and_a_label_that_varies(name):
    work = workloads.make(name, scale=1200 / workloads.WORKLOADS[name][1])
    assert (work.train_rows, work.x.shape[0], work.x.dtype) == (1200, 1320, np.float32)
    assert np.ptp(work.y) > 0


def test_one_command_times_us_and_a_peer_and_shows_a_refusal(capsys):
    pytest.importorskip("lightgbm")
    tiny = ["--devices", "cpu", "--trees", "3"]
    assert speed.main(["small", "--scale", "0.02", "--peers", "lightgbm-cpu", *tiny]) == 0
    assert speed.main(["small", "--scale", "0.02", "--leaves", "1", "--peers", *tiny]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"gpu_gbm-cpu( +\d+\.\d+){4} +[\d,]+ +- +\d+\.\d\dx", printed)
    assert re.search(r"lightgbm-cpu .* 1\.00x", printed)
    assert re.search(r"gpu_gbm-cpu +refused: .*num_leaves", printed)


@pytest.mark.parametrize(
    ("seconds", "standard", "verdict"),
    [
        ({"gpu_gbm-cuda": 1, "catboost": 2.1, "lightgbm-cpu": 9}, True, "met"),
        ({"gpu_gbm-cuda": 1, "catboost": 2.1, "lightgbm-cpu": 1.9}, True, "MISSED"),
        ({"gpu_gbm-cuda": 1, "catboost": 2.1}, False, "not judged"),
        ({"gpu_gbm-cuda": 1, "lightgbm-cpu": 9}, True, "not judged"),
        ({"gpu_gbm-cpu": 1, "catboost": 9}, True, "not judged"),
    ],
)
def test_speed_bar_needs_a_fair_race(seconds, standard, verdict):
    work = workloads.make("small", scale=0.002)
    predicted = np.zeros(len(work.y) - work.train_rows)
    outcomes = {name: Result(1, train, 1, predicted) for name, train in seconds.items()}
    text = "\n".join(Report("small", work, outcomes, standard).lines())
    assert f"2x the fastest peer: {verdict}" in text


def test_one_command_times_every_objective_and_a_validation_set(capsys):
    tiny = ["--device", "cpu", "--scale", "0.0001", "--trees", "2", "--leaves", "4"]
    assert objectives.main(tiny) == 0
    timed = re.findall(r"^(\w+).* \d+\.\d\dx ", capsys.readouterr().out, re.MULTILINE)
    assert sorted(timed) == sorted([*BUILT_IN, "auc"])


@pytest.mark.parametrize(
    ("name", "ours", "lines"),
    [
        ("covtype", (1, 4, 0), ["Speed.*: MISSED", r"Ingest.*: met \(6.00x"]),
        ("covtype", (4, 1, 0), ["Speed.*: met", "Ingest.*: MISSED"]),
        ("text", (1, 2, 9e9), ["3x lightgbm-cpu: met", "Memory.*: MISSED"]),
        ("text", (1, 4, 7e9), ["3x lightgbm-cpu: MISSED", "Memory.*: met"]),
    ],
)
def test_each_bar_judges_its_own_figure(name, ours, lines):
    work = workloads.make("small", scale=0.002)
    predicted, (ingest, train, gpu_bytes) = np.zeros(len(work.y) - work.train_rows), ours
    outcomes = {
        "gpu_gbm-cuda": Result(ingest, train, 1, predicted, gpu_bytes=gpu_bytes),
        "catboost": Result(6, 5, 1, predicted),
        "lightgbm-cpu": Result(7, 9, 1, predicted),
    }
    text = "\n".join(Report(name, work, outcomes, standard=True).lines())
    assert all(re.search(line, text) for line in lines)


def test_text_has_fifty_words_a_row_and_a_long_tail():
    x = workloads.make("text", scale=0.002).x
    assert (x.shape[1], x.has_canonical_format, set(x.getnnz(axis=1))) == (10**6, True, {50})
    counts = x.getnnz(axis=0)
    assert counts[1000:10_000].sum() == pytest.approx(counts[100_000:].sum(), rel=0.1)


def test_one_command_times_every_saving(capsys):
    from bench import savings

    assert savings.main(["--device", "cpu", "--scale", "0.0003", "--trees", "2"]) == 0
    printed = capsys.readouterr().out
    for row in ["default storage", "GOSS", "bagging_fraction=0.1", "feature_fraction=0.1"]:
        assert re.search(rf"\| {row} \| [\d.]+ \| [\d.]+x \| [\d.]+ \|", printed)
    assert printed.count("not judged") == 3


def test_the_ablation_writes_a_table_and_a_plot(tmp_path):
    for package in ("matplotlib", "pandas", "pyarrow"):
        pytest.importorskip(package)
    import pandas as pd

    from bench import ablation

    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(3000), "kind": rng.choice(["a", "b", "c", None], 3000)})
    table["target"], table["is_test"] = table["kind"] == "b", np.arange(3000) % 5 == 0
    table.to_parquet(tmp_path / "toy.parquet")
    files = ["--table", str(tmp_path / "toy.parquet"), "--out", str(tmp_path)]
    assert ablation.main(["--workloads", "--rates", "0.8", "--trees", "2", *files]) == 0
    text = (tmp_path / "ablation.md").read_text()
    assert "toy as one-hot, 2,400 x 4" in text
    assert re.findall(r"^\| (.*?) \| \d+%.* 1\.0000 \|", text, re.MULTILINE) == list(
        ablation.STYLES
    )
    assert (tmp_path / "ablation.png").read_bytes().startswith(b"\x89PNG")


def test_frames_are_timed_in_each_library(capsys):
    for package in ("lightgbm", "polars"):
        pytest.importorskip(package)
    from bench import frames

    status = frames.main(["--rows", "200"])
    verdicts = re.findall(r"\dx +(met|MISSED)", capsys.readouterr().out)
    assert (len(verdicts), status) == (5, "MISSED" in verdicts)


def test_streaming_reports_memory_and_judges_each_bar(capsys):
    assert streaming.main(["--rows", "2000", "--device", "cpu", "--trees", "1"]) == 0
    assert re.search(r"Peak host memory: \d.*\n.*only on a GPU", capsys.readouterr().out)
    assert list(streaming.verdicts(3.9e9, 16.9e9).values()) == [True, False]
    assert list(streaming.verdicts(4.1e9, 16.7e9).values()) == [False, True]


def test_quality_compares_a_table_with_strings(tmp_path, capsys):
    for package in ("lightgbm", "pandas", "pyarrow"):
        pytest.importorskip(package)
    import pandas as pd

    from bench import quality

    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.integers(0, 9, 600), "kind": rng.choice(["a", "b", None], 600)})
    table["target"] = table["x"] + 3 * (table["kind"] == "a") + rng.normal(size=600)
    table["is_test"] = np.arange(600) % 5 == 0
    table.to_parquet(tmp_path / "toy.parquet")
    settings = {"params": {"objective": "regression", "metric": "rmse"}, "rounds": 5}
    entry = {"file": "toy.parquet", "higher_is_better": False, "lightgbm": settings}
    (tmp_path / "datasets.json").write_text(json.dumps({"datasets": {"toy": entry}}))
    assert quality.main([str(tmp_path)]) == 0
    assert re.search(r"toy +rmse .* met", capsys.readouterr().out)


def test_one_command_times_prediction(capsys, monkeypatch):
    pytest.importorskip("lightgbm")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # on a busy machine, LightGBM's threads spin
    tiny = ["--rows", "2000", "--trees", "3", "--seconds", "0.01"]
    assert prediction.main(["--contenders", "gpu_gbm-cpu", "lightgbm-cpu", *tiny]) == 0
    printed, number = capsys.readouterr().out, r" +[\d,]+\.\d+"
    assert re.search(rf"gpu_gbm-cpu{number} +-{number * 3}\n", printed)
    assert re.search(rf"lightgbm-cpu{number} +-{number * 3}\n", printed)
    assert "gpu_gbm-cpu at 2x lightgbm-cpu: not judged at this size" in printed


def test_prediction_bars_need_both_results():
    outcomes = {
        "gpu_gbm-cuda": {"SHAP": 1.0, "host batch": 1.0, "device batch": NoResult("failed: why")},
        "lightgbm-cpu": {"SHAP": 49.0},
        "xgboost-leafwise": {"SHAP": 1.0, "device batch": 1.0},
        "xgboost-cpu": NoResult("no result in 5 s"),
    }
    text = "\n".join(prediction.report(outcomes, standard=True))
    assert "at 50x lightgbm-cpu: MISSED (49.00x)" in text
    assert "SHAP, gpu_gbm-cuda at 1x xgboost-leafwise: met" in text
    assert "at 3x xgboost-leafwise: not judged, because xgboost-leafwise has no result" in text
    assert "gpu_gbm-cuda, device batch: failed: why" in text
    assert "xgboost-cpu, every task: no result in 5 s" in text
