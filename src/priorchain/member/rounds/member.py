"""A member of a schema: it takes its seats, learns from its records, and judges the others."""

import logging
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.client import Client
from priorchain.client.anchors import Anchors
from priorchain.client.names import address_of
from priorchain.disk.home import expanded
from priorchain.member import kinds
from priorchain.member.corpus.sources import Records, sources_of
from priorchain.member.kinds.info import Job
from priorchain.member.privacy import publications
from priorchain.member.privacy.publications import NO_PRIVACY
from priorchain.member.progress import Progress, logged
from priorchain.member.rounds import consent
from priorchain.member.rounds.options import MemberOptions
from priorchain.member.rounds.reports import (
    Interrupted,
    Membership,
    RoundReport,
    Submitted,
    Summary,
)
from priorchain.member.rounds.seating import Seating
from priorchain.member.rounds.signals import stopping_on_signals
from priorchain.member.rounds.watching import Commentary, Metrics
from priorchain.member.rounds.work import Work
from priorchain.roles import Submitter
from priorchain.roles.enrolment import Enrolment
from priorchain.roles.gathering import Gathering
from priorchain.roles.loop import Loop
from priorchain.roles.member import MemberLoop, Roles
from priorchain.roles.seats import ROLES, title
from priorchain_ledger import Amount

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger(__name__)

OnRound = Callable[[RoundReport], object]


class Member:
    """One key's part in one schema.

    `records` is a path, a list of paths, a list of dicts, a pandas DataFrame or a
    `datasets.Dataset`. The options are those of `priorchain member run`, with underscores, such as
    `epsilon=8`, `no_privacy=True`, `stake=` and `home=`. Each method takes them too.
    """

    def __init__(
        self,
        client: Client,
        key: Key,
        schema: str,
        records: Records = None,
        *,
        progress: Progress = logged,
        **options: Any,
    ) -> None:
        self.client, self.key, self.schema = client, key, schema
        self._records, self._progress, self._given = sources_of(records), progress, options
        self._loop: Loop | None = None
        self._is_stopping = False
        self._options({})  # so that a mistake shows where it was made

    def run(
        self, rounds: int | None = None, *, on_round: OnRound | None = None, **options: Any
    ) -> Summary:
        """Register, stake and take both seats, and then submit priors and vote in every round.

        It returns after `rounds`, or on `stop`. `on_round` gets a report of each that closes.
        """
        chosen, kind_options = self._options({"rounds": rounds, **options})
        seating = Seating.of(self.client, self.key, self.schema, chosen, ROLES)
        with seating.running_alone(), (metrics := Metrics()).served(chosen.metrics):
            with seating.settling():
                enrolment = self._plan(seating, chosen)
                seating = replace(seating, roles=enrolment.roles)
                chosen = consent.with_privacy(seating, enrolment.schema, chosen)
                _announce(enrolment)
                seating.inherit_holdout(enrolment.schema)
                work = Work(
                    seating, enrolment.schema, self._records, chosen, kind_options, self._progress
                )
                # Only now: a refused text costs nothing, and no round waits for the loading.
                enrolment.carry_out(self.key)
                membership = self._membership(enrolment)
                gathering = Gathering(self.client, self.schema, chosen.wait_for)
                loop = MemberLoop(work.participants, work, gathering, _telling(on_round, seating))
                was_interrupted = self._play(work, loop, chosen, metrics)
            return _handed_back(
                Summary.of(loop.reporter.takings, work.reading, membership), was_interrupted
            )

    def join(self, *, operator: Key | str | None = None, **options: Any) -> Membership:
        """Only register, stake and take both seats. An `operator` may then run, but not spend."""
        chosen, _ = self._options(options)
        hot = operator and address_of(self.client, getattr(operator, "address", str(operator)))
        seating = Seating.of(self.client, self.key, self.schema, chosen, ROLES)
        enrolment = self._plan(seating, chosen)
        _announce(enrolment)
        enrolment.carry_out(self.key)
        if hot and hot not in self.client.account(seating.account).operators:
            self.client.authorise(self.key, hot)
        return self._membership(enrolment)

    def run_agent(
        self, rounds: int | None = None, *, on_round: OnRound | None = None, **options: Any
    ) -> Summary:
        """Only submit priors, from a seat that the account already has."""
        return self._run_role(pb.ROLE_AGENT, self._records, on_round, {"rounds": rounds, **options})

    def run_validator(
        self, rounds: int | None = None, *, on_round: OnRound | None = None, **options: Any
    ) -> Summary:
        """Only vote, from a seat that the account already has. All its records are its holdout."""
        given = {"rounds": rounds, "holdout": self._given.get("holdout", self._records), **options}
        return self._run_role(pb.ROLE_VALIDATOR, None, on_round, given)

    def submit(self, prior: "Tensor | str | os.PathLike[str]", **options: Any) -> Submitted:
        """Send a prior of your own making once, and wait for its round. It takes `no_privacy`.

        It is a tensor, a file with one, or a folder with an export that was trained further.
        """
        from priorchain.member.serving.portable import PortableBank
        from priorchain.model.own_prior import prior_from

        chosen, _ = self._options(options)
        seating = Seating.of(self.client, self.key, self.schema, chosen, [pb.ROLE_AGENT])
        seating.require_seats()
        consent.require_no_privacy(seating, chosen)
        source = expanded(prior) if isinstance(prior, str | os.PathLike) else prior
        if isinstance(source, Path) and source.is_dir():
            bank = PortableBank.fetch(self.client, self.schema, None, Anchors(seating.home))
            source = bank.kind.step_to(source, bank.nats)
        mine = prior_from(source, self.client.schema(self.schema), chosen.dead_zone)
        submitter = Submitter(*seating.place(pb.ROLE_AGENT), mine, account=seating.account)
        submitter.before_sealing = partial(
            publications.note, seating.home, self.client.chain_id, seating.account, NO_PRIVACY
        )
        with seating.settling(), self._stoppable(submitter):
            round = submitter.submit()
        (turn,) = (turn for turn in round.submissions if turn.address == seating.account)
        return Submitted(RoundReport.of(round, seating.account), turn, mine.nonzeros)

    def stop(self) -> None:
        """Make the run that is under way, or else the next, return once it owes no opening.

        It is safe from any thread.
        """
        self._is_stopping = True
        if loop := self._loop:
            loop.stop()

    def _options(self, overrides: dict[str, Any]) -> tuple[MemberOptions, dict[str, Any]]:
        overrides = {name: one for name, one in overrides.items() if one is not None}
        given = self._given | overrides
        if "epsilon" in overrides and "no_privacy" not in overrides:
            given.pop("no_privacy", None)
        chosen, kind_options = MemberOptions.split(given)
        kinds.check_known(Job.LEARN, kind_options)
        return chosen, kind_options

    def _run_role(
        self,
        role: pb.Role.ValueType,
        records: Records,
        on_round: OnRound | None,
        options: dict[str, Any],
    ) -> Summary:
        chosen, kind_options = self._options(options)
        seating = Seating.of(self.client, self.key, self.schema, chosen, [role])
        seating.require_seats()
        with seating.settling(), (metrics := Metrics()).served(chosen.metrics):
            schema = self.client.schema(self.schema)
            chosen = consent.with_privacy(seating, schema, chosen)
            work = Work(seating, schema, records, chosen, kind_options, self._progress)
            loop = Roles(work.participants, work, _telling(on_round, seating))
            was_interrupted = self._play(work, loop, chosen, metrics)
        return _handed_back(Summary.of(loop.reporter.takings, work.reading, None), was_interrupted)

    def _plan(self, seating: Seating, options: MemberOptions) -> Enrolment:
        enrolment = Enrolment.plan(
            self.client,
            self.client.schema(self.schema),
            seating.account,
            seating.journal(pb.ROLE_UNSPECIFIED).stake_file,
            name=options.name or f"member-{seating.account[3:11]}",
            stake=options.stake,
        )
        if self.key.address != seating.account:
            enrolment = enrolment.for_operating_key()
        enrolment.check()
        return enrolment

    def _membership(self, enrolment: Enrolment) -> Membership:
        account = self.client.account(enrolment.address)
        return Membership(
            schema=self.schema,
            name=account.name,
            address=account.address,
            stake=Amount(account.staked),
            roles=[title(role) for role in enrolment.roles],
            operators=list(account.operators),
        )

    def _play(self, work: Work, loop: Roles, options: MemberOptions, metrics: Metrics) -> bool:
        """Returns whether a signal ended it."""

        def is_over(status: pb.SchemaStatus) -> bool:
            if loop.reporter.takings.rounds >= (options.rounds or math.inf):
                return True
            return bool(options.until_converged and work.agent and work.agent.has_converged(status))

        planned = options.rounds or work.rounds_in_budget
        loop.reporter.remarks = Commentary(loop.account, planned, work.marks_after, metrics)
        with self._stoppable(loop) as signals:
            loop.run(until=is_over)
        return bool(signals)

    @contextmanager
    def _stoppable(self, loop: Loop) -> Iterator[list[int]]:
        self._loop = loop
        if self._is_stopping:  # while the model was loading
            loop.stop()
        try:
            with stopping_on_signals(loop) as signals:
                yield signals
        finally:
            self._loop, self._is_stopping = None, False


def _announce(enrolment: Enrolment) -> None:
    for line in enrolment.costs():
        log.info("%s", line)


def _handed_back(summary: Summary, was_interrupted: bool) -> Summary:
    if was_interrupted:
        raise Interrupted(summary)
    return summary


def _telling(on_round: OnRound | None, seating: Seating) -> Callable[[pb.Round], None]:
    def tell(round: pb.Round) -> None:
        if on_round:
            on_round(RoundReport.of(round, seating.account))

    return tell
