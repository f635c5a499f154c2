"""One workload's results as a table, and as verdicts on the bars."""

from collections.abc import Iterator
from dataclasses import dataclass

from bench import bars
from bench.contenders import CONTENDERS, OURS, PEERS
from bench.scores import metric_for
from bench.trial import NoResult, Result
from bench.workloads import Workload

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
        yield f"{self.name}: {work.train_rows:,} x {work.x.shape[1]:,}, {work.leaves:,} leaves"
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
        if self.name in bars.TRAINING_SPEEDUP:
            yield self._speed_verdict(bars.TRAINING_SPEEDUP[self.name])
        yield from self._quality_verdict()

    def _speed_verdict(self, bar: float) -> str:
        if not self.standard:
            verdict = "not judged, because the workload was resized"
        elif "gpu_gbm-cuda" not in self.results:
            verdict = "not judged, because gpu_gbm has no GPU result"
        elif not any(PEERS[name].on_gpu for name in self.results if name in PEERS):
            verdict = "not judged, because no peer has a GPU result"
        else:
            verdict = bars.verdict((self.speedup("gpu_gbm-cuda") or 0) >= bar)
        return f"Speed bar, {bar:g}x the fastest peer: {verdict}"

    def _quality_verdict(self) -> Iterator[str]:
        ours = next((name for name in self.results if name in OURS), None)
        theirs = next((name for name in self.results if name.startswith("lightgbm")), None)
        if ours and theirs:
            higher_is_better = metric_for(self.work).higher_is_better
            lead = bars.lead(self.score(ours), self.score(theirs), higher_is_better)
            verdict = bars.verdict(lead >= -bars.QUALITY_MARGIN)
            margin = f"{bars.QUALITY_MARGIN:.1%}"
            yield f"Quality bar, within {margin} of {theirs}: {verdict} ({lead:+.2%})"
