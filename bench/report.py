"""One workload's results as a table, and as verdicts on the bars."""

from collections.abc import Iterator
from dataclasses import dataclass

from bench import bars
from bench.contenders import CONTENDERS, OURS, PEERS
from bench.scores import metric_for
from bench.trial import NoResult, Result
from bench.workloads import Workload

_ON_GPU = "gpu_gbm-cuda"
_ROW = "{:<18} {:>9} {:>9} {:>9} {:>9} {:>9} {:>9} {:>9}"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f}" if size else "-"


@dataclass(frozen=True)
class Report:
    name: str
    work: Workload
    outcomes: dict[str, Result | NoResult]
    standard: bool  # the workload has its own size and leaves, so the bars apply

    @property
    def results(self) -> dict[str, Result]:
        return {name: one for name, one in self.outcomes.items() if isinstance(one, Result)}

    def score(self, name: str) -> float:
        labels = self.work.y[self.work.train_rows :]
        return metric_for(self.work).score(labels, self.results[name].predicted)

    def speedup(self, name: str) -> float | None:
        """Training speed over the fastest peer's. A CPU contender races only CPU peers."""
        rivals = [
            result.train
            for peer, result in self.results.items()
            if peer in PEERS and (CONTENDERS[name].on_gpu or not PEERS[peer].on_gpu)
        ]
        return min(rivals) / self.results[name].train if rivals else None

    def lines(self) -> Iterator[str]:
        work = self.work
        yield f"{self.name}: {work.shape}, {work.leaves:,} leaves"
        steps, memory = ("ingest s", "train s", "predict s"), ("host MB", "GPU MB")
        yield _ROW.format("", *steps, metric_for(work).name, *memory, "speedup")
        for name, outcome in self.outcomes.items():
            if isinstance(outcome, NoResult):
                yield f"{name:<18} {outcome.reason}"
                continue
            speedup = self.speedup(name)
            yield _ROW.format(
                name,
                *(f"{seconds:.3f}" for seconds in (outcome.ingest, outcome.train, outcome.predict)),
                f"{self.score(name):.4f}",
                _megabytes(outcome.host_bytes),
                _megabytes(outcome.gpu_bytes),
                f"{speedup:.2f}x" if speedup else "-",
            )
        yield from self._gpu_verdicts()
        yield from self._quality_verdict()

    def _gpu_verdicts(self) -> Iterator[str]:
        peers = [name for name in self.results if name in PEERS]
        fair = peers if any(PEERS[name].on_gpu for name in peers) else []
        host = [name for name in peers if name == "lightgbm-cpu"]
        for title, table, step, rivals, rival in [
            ("Speed", bars.TRAINING_SPEEDUP, "train", fair, "the fastest peer"),
            ("Ingest", bars.INGEST_SPEEDUP, "ingest", fair, "the fastest peer"),
            ("Speed", bars.HOST_SPEEDUP, "train", host, "lightgbm-cpu"),
        ]:
            if bar := table.get(self.name):
                verdict = self._not_judged() or self._race(step, rivals, bar)
                yield f"{title} bar, {bar:g}x {rival}: {verdict}"
        if limit := bars.GPU_GIGABYTES.get(self.name):
            verdict = self._not_judged() or bars.verdict(
                self.results[_ON_GPU].gpu_bytes <= limit * 1e9
            )
            yield f"Memory bar, {limit:g} GB on the GPU: {verdict}"

    def _not_judged(self) -> str | None:
        if not self.standard:
            return "not judged, because the workload was resized"
        return None if _ON_GPU in self.results else "not judged, because gpu_gbm has no GPU result"

    def _race(self, step: str, rivals: list[str], bar: float) -> str:
        if not rivals:
            return "not judged, because no fitting peer has a result"
        ours, *theirs = (getattr(self.results[name], step) for name in [_ON_GPU, *rivals])
        return f"{bars.verdict(min(theirs) / ours >= bar)} ({min(theirs) / ours:.2f}x)"

    def _quality_verdict(self) -> Iterator[str]:
        ours = next((name for name in self.results if name in OURS), None)
        theirs = next((name for name in self.results if name.startswith("lightgbm")), None)
        if ours and theirs:
            higher_is_better = metric_for(self.work).higher_is_better
            lead = bars.lead(self.score(ours), self.score(theirs), higher_is_better)
            yield bars.quality_line(lead, theirs)
