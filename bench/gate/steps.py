"""The gate's steps in order of value, each as a list of jobs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from bench import CHECKOUT, auto, shapes, streaming
from bench.gate import profiling, sameness, timing
from bench.gate.runner import Job
from bench.harness import tables, targets
from bench.harness.libraries import BASELINES, LIBRARIES, ON_GPU
from gpu_gbm import selfcheck
from gpu_gbm.devices import usable_cores

# Limits, in seconds. An untimed job may have to compile both back ends, beside other jobs.
UNTIMED = 240
TIMED = 90
COMPARED_SCALE, COMPARED_ROUNDS = 0.06, 10  # which takes allstate past the size of its sample
THREADS_SCALE = 0.1
THREADS_ROUNDS = 20


@dataclass(frozen=True)
class Options:
    steps: Sequence[str]
    workloads: Sequence[str]
    baselines: Sequence[str] | None  # None: each workload's fastest known
    tables: Path | None
    tests: Sequence[str]
    random_tables: int
    scale: float
    trees: int
    long_trees: int
    processes: int


def _missing(*packages: str) -> str:
    return next((f"{name} is not installed" for name in packages if not find_spec(name)), "")


def _program(*command: str) -> None:
    unbuffered = os.environ | {"PYTHONUNBUFFERED": "1"}
    if status := subprocess.run(command, cwd=CHECKOUT, env=unbuffered, check=False).returncode:
        raise RuntimeError(f"exit status {status}")


def _module(*words: object) -> Callable[[], None]:
    return partial(_program, sys.executable, "-m", *map(str, words))


def kernels(options: Options) -> Iterator[Job]:
    for name, check in selfcheck.KERNELS.items():
        yield Job(f"kernels/{name}", partial(sameness.check, check), UNTIMED)


def models(options: Options) -> Iterator[Job]:
    if folder := options.tables:
        for name, entry in tables.index(folder).items():
            file = folder / entry["file"]
            params = entry["lightgbm"]["params"]
            train = partial(sameness.real_table, file, params, options.trees)
            yield Job(f"models/real/{name}", train, UNTIMED)
            command = partial(sameness.command, file, options.trees)
            yield Job(f"models/command/{name}", command, UNTIMED)
    size = COMPARED_SCALE * options.scale, min(COMPARED_ROUNDS, options.trees)
    for name in options.workloads:
        yield Job(f"models/workload/{name}", partial(sameness.workload, name, *size), UNTIMED)
    for seed, check in enumerate(selfcheck.random_models(options.random_tables).values()):
        yield Job(f"models/random/{seed}", partial(sameness.check, check), UNTIMED)


def races(options: Options) -> Iterator[Job]:
    """Our side comes first. Only a known leader trains the long race, which takes the longest."""
    short = [options.trees]
    both = [*short, options.long_trees] if options.long_trees else short
    for name in options.workloads:
        leaders = targets.FASTEST_KNOWN[name]
        baselines = leaders if options.baselines is None else options.baselines
        missing = {baseline: _missing(BASELINES[baseline].package) for baseline in baselines}
        rounds = {
            baseline: both if baseline in leaders and not missing[baseline] else short
            for baseline in baselines
        }
        for side, own in ({ON_GPU: max(rounds.values(), default=both)} | rounds).items():
            race = partial(timing.race, side, name, options.scale, own)
            yield Job(f"races/{name}/{side}", race, TIMED, True, missing=missing.get(side, ""))


def profile(options: Options) -> Iterator[Job]:
    for name in options.workloads:
        work = partial(profiling.profile, name, options.scale, options.trees)
        yield Job(f"profile/{name}", work, TIMED, is_timed=True)


def tests(options: Options) -> Iterator[Job]:
    words = ["pytest", "-q", "--gpu-only", "--continue-on-collection-errors", "--tb=line", "-rfE"]
    if find_spec("xdist") and options.processes > 2:
        words += ["-n", str(options.processes)]
    run = _module(*words, *options.tests)
    yield Job("tests", run, UNTIMED, True, shows_output=True, missing=_missing("pytest"))


def sanitizer(options: Options) -> Iterator[Job]:
    program = shutil.which("compute-sanitizer") or ""
    missing = "" if program else "compute-sanitizer is not installed"
    for tool in ("memcheck", "racecheck", "synccheck"):
        words = [program, "--tool", tool, "--error-exitcode", "1", "--print-limit", "10"]
        words += ["--report-api-errors", "no"] if tool == "memcheck" else []  # libraries probe
        run = partial(_program, *words, sys.executable, "-m", "bench.gate.sanitized")
        yield Job(f"sanitizer/{tool}", run, TIMED, shows_output=True, missing=missing)


def job_shapes(options: Options) -> Iterator[Job]:
    size = options.scale, options.trees
    missing = _missing("lightgbm")
    yield Job("shapes/command", partial(timing.command, *size), TIMED, True, missing=missing)
    named = dict.fromkeys(["lightgbm-cpu", *(options.baselines or ())])
    installed = [baseline for baseline in named if not _missing(BASELINES[baseline].package)]
    for name, case in sorted(shapes.CASES.items(), key=lambda item: item[1].rows):
        baselines = [baseline for baseline in installed if case.suits(BASELINES[baseline])]
        work = partial(timing.shape, name, *size, baselines)
        yield Job(f"shapes/{name}", work, TIMED, True, missing="" if baselines else missing)


def device_choice(options: Options) -> Iterator[Job]:
    for rows in auto.ROWS:
        work = partial(timing.device_choice, rows, options.scale, options.trees)
        yield Job(f"auto/{rows}", work, TIMED, is_timed=True)


def threads(options: Options) -> Iterator[Job]:
    size = THREADS_SCALE * options.scale, min(THREADS_ROUNDS, options.trees)
    for count in sorted({1, min(4, usable_cores()), usable_cores()}):
        yield Job(f"threads/{count}", partial(timing.threads, count, *size), TIMED, is_timed=True)


def benchmarks(options: Options) -> Iterator[Job]:
    """These print their own tables and verdicts, which the results keep as text."""
    scaled = ["--scale", options.scale, "--trees", options.trees]
    libraries = [name for name in (ON_GPU, "lightgbm-cpu") if LIBRARIES[name].usable]
    predicted = ["--rows", max(1000, round(1e6 * options.scale)), "--trees", options.trees]
    streamed = max(1000, round(streaming.ROWS * options.scale))
    arguments: dict[str, list[object]] = {
        "objectives": scaled,
        "prediction": [*predicted, *(["--contenders", *libraries] if options.scale < 1 else [])],
        "many_fits": scaled,
        "savings": scaled,
        "startup": scaled,
        "streaming": ["--rows", streamed, "--trees", min(10, options.trees)],
        "floor": [*scaled, "--workloads", *options.workloads],
    }
    for name, words in arguments.items():
        run = _module(f"bench.{name}", *words)
        yield Job(f"benchmarks/{name}", run, UNTIMED, is_timed=True, shows_output=True)


STEPS = {
    "kernels": kernels,
    "models": models,
    "races": races,
    "profile": profile,
    "tests": tests,
    "sanitizer": sanitizer,
    "shapes": job_shapes,
    "auto": device_choice,
    "threads": threads,
    "benchmarks": benchmarks,
}


def _compiling(job: Job, options: Options) -> dict[str, Callable[[], None]]:
    """What fills the disk caches for a job. It can run beside others, which a timed job cannot."""
    scale = options.scale
    on_cpu = {"cpu": partial(timing.compile_for, "higgs", scale, "gpu_gbm-cpu")}
    match job.name.split("/"):
        case ["races" | "profile", workload, *_]:
            return {workload: partial(timing.compile_for, workload, scale)}
        case ["shapes", case] if case in shapes.CASES:
            return {case: partial(timing.compile_for_shape, case, scale)}
        case ["auto", _]:
            return {f"script on {d}": partial(auto.warm_up, d, scale) for d in ("cpu", "cuda")}
        case ["kernels" | "models" | "tests" | "sanitizer" | "threads", *_]:
            return {**on_cpu}
    return {}


def plan(options: Options) -> list[Job]:
    """The jobs that the steps name, such as `races` or `races/higgs`, after what they compile."""
    jobs: dict[str, Job] = {}
    for wanted in options.steps:
        step = STEPS.get(wanted.partition("/")[0], lambda _: ())
        own = {job.name: job for job in step(options) if f"{job.name}/".startswith(f"{wanted}/")}
        if not own:
            raise ValueError(f"no job is named {wanted}; the steps are {', '.join(STEPS)}")
        jobs |= own
    first: dict[str, Callable[[], None]] = {}
    for job in jobs.values():
        first |= {} if job.missing else _compiling(job, options)
    return [
        *(Job(f"compile/{name}", work, UNTIMED) for name, work in first.items()),
        *jobs.values(),
    ]
