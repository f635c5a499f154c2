"""The benchmark of everyday jobs runs, and judges what it times."""

import json
import re

import pytest

for package in ("lightgbm", "pandas", "polars"):
    pytest.importorskip(package)

from bench import everyday  # noqa: E402

QUICK = ["--scale", "0.01", "--trees", "2", "--runs", "1", "--threads", "1"]


def test_the_chosen_cases_are_timed_and_judged(tmp_path, capsys):
    everyday.make_table(300, 2, 2, 1).astype({"q0": str}).to_parquet(tmp_path / "toy.parquet")
    entry = {"file": "toy.parquet", "lightgbm": {"params": {"objective": "binary"}}}
    (tmp_path / "datasets.json").write_text(json.dumps({"datasets": {"toy": entry}}))
    chosen = ["toy", "shapes", "polars-row"]
    status = everyday.main([*chosen, "--tables", str(tmp_path), *QUICK])
    text = capsys.readouterr().out
    judged = re.findall(r"^\| (.*?) \|.*x: (?:met|MISSED)", text, re.MULTILINE)
    assert judged == ["toy", "The shapes' geometric mean", "polars-row"]
    assert status == ("MISSED" in text)


def test_an_unknown_case_is_refused(capsys):
    with pytest.raises(SystemExit):
        everyday.main(["narrow"])
    assert "no case narrow; choose from shapes, tall" in capsys.readouterr().err
