"""Reads the command line, and calls the module that does the work."""

import argparse
import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn, override

from gpu_gbm import accelerator
from gpu_gbm.cli.settings import settings_from
from gpu_gbm.errors import InputError
from gpu_gbm.params import DECLARATIONS
from gpu_gbm.params.declaration import Role

_PAIR = re.compile(r"\w+=.*", re.DOTALL)
_PAIRS_HELP = "Any of LightGBM's parameters may follow as key=value, such as device=cpu."


class _Parser(argparse.ArgumentParser):
    @override
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[:1].upper()}{message[1:]}. See {self.prog} --help.")


def run(words: Sequence[str]) -> None:
    if len(words) > 1 and words[0] == "run" and words[1] not in ("-h", "--help"):
        accelerator.run(words[1:])  # the rest is Python's and the program's to read
    if words and _PAIR.fullmatch(words[0]):
        import_module("gpu_gbm.cli.lightgbm_config").run(settings_from(words))
        return
    # `year=2024/part.csv` is a file, and so is whatever follows an option.
    is_pair = [
        bool(_PAIR.fullmatch(word)) and not Path(word).is_file() and not _is_option(before)
        for before, word in zip(["", *words], words, strict=False)
    ]
    pairs = [word for word, pair in zip(words, is_pair, strict=True) if pair]
    rest = [word for word, pair in zip(words, is_pair, strict=True) if not pair]
    options = vars(_parser().parse_args(rest or ["--help"]))
    encoding = options.pop("encoding", None)
    settings = settings_from([*pairs, f"encoding={encoding}"] if encoding else pairs)
    foreign = [name for name in settings if DECLARATIONS[name].role is Role.COMMAND]
    if "output_model" in settings and "snapshot_freq" not in settings:  # it names only checkpoints
        foreign.append("output_model")
    if foreign:
        raise InputError(
            f"{foreign[0]}= belongs to LightGBM's form, gpu-gbm task=... data=... "
            f"See gpu-gbm {rest[0]} --help for this command's options."
        )
    module, function = options.pop("handler").split(".")
    getattr(import_module(f"gpu_gbm.cli.{module}"), function)(settings, **options)


def _is_option(word: str) -> bool:
    return word.startswith("-") and "=" not in word


def _names(text: str) -> list[str]:
    return text.split(",")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "gpu-gbm",
        description="Gradient-boosted trees from CSV, TSV, Parquet and LibSVM files.",
        epilog="LightGBM's form works too: gpu-gbm config=train.conf key=value",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, purpose: str) -> Any:
        sub = commands.add_parser(name, help=purpose, description=purpose, epilog=_PAIRS_HELP)
        sub.set_defaults(handler=f"{module}.{name.replace('-', '_')}")
        if module not in ("info", "warm_up"):
            sub.add_argument("--encoding", metavar="NAME", help="of text files (default: utf-8)")
        return sub.add_argument

    columns: dict[str, Any] = {"type": _names, "action": "extend", "default": [], "metavar": "A,B"}
    targets: dict[str, Any] = {"action": "append", "default": [], "metavar": "A,B"}
    output: dict[str, Any] = {"type": Path, "metavar": "FILE"}

    def add_offsets(add: Any, default: str = "") -> None:
        add("--offset", metavar="COLUMN", help=f"what to add to the raw score{default}")
        add("--exposure", metavar="COLUMN", help=f"what a count or cost grows with{default}")

    as_trained = " (default: as in training; '' for none)"

    add = command("train", "train", "Train a model, and print its score and top features.")
    add("data", type=Path)
    add("-t", "--target", **targets, help="the column to predict, or several")
    add("--quantiles", metavar="0.05,0.95", help="predict these quantiles, calibrated if several")
    add("-o", "--output", **output, help="the model file (default: DATA's name with .model.txt)")
    add("--valid", **output, help="rows to stop early on (default: a fifth of DATA)")
    add("--ignore", **columns, help="columns to leave out")
    add("--categorical", **columns, help="columns of categories that look like numbers")
    add("--weight", metavar="COLUMN", help="each row's weight")
    add("--group", metavar="COLUMN", help="query ids, for ranking")
    add("--event", metavar="COLUMN", help="for survival: 1 if it came at the target's time, or 0")
    add("--upper-bound", metavar="COLUMN", help="for survival: the latest time of the event")
    add_offsets(add)

    add = command("predict", "predict", "Write a model's predictions for a file.")
    add("model", type=Path)
    add("data", type=Path)
    add("-o", "--output", **output, help=".csv, .tsv or .parquet (default: print CSV)")
    add("--keep", **columns, help="columns to copy to the output, such as an id")
    add("--times", **columns, help="for survival: write the chance of lasting beyond each")
    add_offsets(add, as_trained)

    add = command("evaluate", "predict", "Print a model's scores on a file that has the target.")
    add("model", type=Path)
    add("data", type=Path)
    add("-t", "--target", **targets, help="(default: as in training)")
    add_offsets(add, as_trained)

    add = command("explain", "predict", "Print the features that a model relies on.")
    add("model", type=Path)
    add("data", type=Path, nargs="?", help="rows for SHAP values (default: use the trees' gains)")
    add("-o", "--output", **output, help="write each row's SHAP values here")
    add("--keep", **columns, help="columns to copy to the output, such as an id")
    add_offsets(add, as_trained)

    purpose = "Run a Python program with gpu_gbm in place of LightGBM."
    add = commands.add_parser("run", help=purpose, description=purpose).add_argument
    add("program", nargs="+", help="what python takes: SCRIPT or -m MODULE, and its arguments")

    add = command("info", "info", "Print versions and devices, and whether the GPU is usable.")
    add("--check", action="store_true", help="test that the GPU gives the CPU's results")

    command("warm-up", "warm_up", "Compile the kernels into their caches, as for a container.")

    add = command("demo", "info", "Train on a public table, and print the test score.")
    add("-o", "--output", type=Path, metavar="FOLDER", help="keep the data and the model here")
    return parser
