"""Every example runs, and the figure that it ends with is a good one."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))
# The packages that each needs beside scikit-learn, and the range of its last figure.
EXPECTED = {
    "classify": (["pandas"], 0.97, 1),
    "export_onnx": (["onnx", "onnxruntime"], 0, 0.001),
    "intervals": ([], 0.7, 0.9),
    "tune": (["lightgbm", "optuna_integration"], 0, 0.2),
}


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.stem)
def test_example(script, tmp_path, monkeypatch, capsys):
    packages, lowest, highest = EXPECTED[script.stem]
    for package in ["sklearn", *packages]:
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert lowest <= float(capsys.readouterr().out.split()[-1]) <= highest
