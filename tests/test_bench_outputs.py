import pytest

pytest.importorskip("lightgbm")

from bench import outputs


def test_the_benchmark_of_several_outputs_judges_each_target(capsys):
    outputs.main(["--scale", "0.02", "--trees", "3", "--repeats", "1", "--threads", "1"])
    lines = capsys.readouterr().out.splitlines()
    untimed = [line for line in lines if line.startswith(("coverage", "each as if alone"))]
    assert len(untimed) == 3
    assert all(line.endswith(": met") for line in untimed)
