"""What a member tells its owner of a run: how far it is, and how the bank does on its records.

The figure is computed here and has no noise, so it goes only to the log and to loopback.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, start_http_server

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.file_model import check_endpoint, is_loopback, split_endpoint
from priorchain.member.measures.marks import Marks
from priorchain.member.progress import time_left
from priorchain.member.rounds.reports import RoundReport
from priorchain_ledger import Fault, Reason, Rejected


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ours = {"namespace": "priorchain_member", "registry": self.registry}
        self.rounds = Counter("rounds", "Rounds that closed.", ["outcome"], **ours)  # type: ignore[arg-type]
        self.tokens = Counter("tokens", "Earned and burned.", ["what"], **ours)  # type: ignore[arg-type]
        self.latest = Gauge("latest", "The round, and its bank's own figures.", ["what"], **ours)  # type: ignore[arg-type]

    @contextmanager
    def served(self, endpoint: str | None) -> Iterator[None]:
        if endpoint is None:
            yield
            return
        if not is_loopback(check_endpoint(endpoint)):
            cause = "a member's metrics come from its records, so they stay on this machine"
            raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: use --metrics 127.0.0.1:PORT")
        host, port = split_endpoint(endpoint)
        try:
            server, _ = start_http_server(port, host, self.registry)
        except OSError as error:
            raise Fault(f"cannot listen on {endpoint}: {error.strerror}") from error
        with server:
            try:
                yield
            finally:
                server.shutdown()


class Commentary:
    """Call it once for each round that closes. It gives the end of that round's line."""

    def __init__(
        self,
        account: str,
        planned: int | None,
        marks_after: Callable[[int], Marks | None],
        metrics: Metrics,
    ) -> None:
        self._account, self._planned = account, planned
        self._marks_after, self._metrics = marks_after, metrics
        self._closed_at: list[float] = []

    def __call__(self, round: pb.Round) -> list[str]:
        report, metrics = RoundReport.of(round, self._account), self._metrics
        metrics.rounds.labels(wire.label(pb.Outcome.DESCRIPTOR, round.outcome)).inc()
        metrics.tokens.labels("earned").inc(float(str(report.earned)))
        metrics.tokens.labels("burned").inc(float(str(report.burned)))
        metrics.latest.labels("round").set(round.number)
        self._closed_at.append(time.monotonic())
        has_changed = round.outcome in (pb.OUTCOME_ACCEPTED, pb.OUTCOME_ROLLED_BACK)
        return [self._figure(round.number) if has_changed else "", self._pace()]

    def _figure(self, number: int) -> str:
        if (marks := self._marks_after(number)) is None:
            return ""
        self._metrics.latest.labels("own_loss").set(marks.loss)
        if marks.accuracy is None:
            return f"a loss of {marks.loss:.3f} nats on your text"
        self._metrics.latest.labels("own_accuracy").set(marks.accuracy)
        return f"right on {sum(marks.is_right)} of {len(marks.is_right)} of your records"

    def _pace(self) -> str:
        """From the first round's close, since that round also waited for the members."""
        done, planned = len(self._closed_at), self._planned
        if planned is None or done > planned:
            return ""
        spent = self._closed_at[-1] - self._closed_at[0]
        left = f", {time_left(spent, done - 1, planned - 1)}" if 1 < done < planned else ""
        return f"round {done} of {planned}{left}"
