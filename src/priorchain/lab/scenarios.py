"""Every scenario that the lab runs."""

from dataclasses import dataclass
from enum import Enum, auto

from priorchain.lab import attacks, ballots
from priorchain.lab.attacks import Attack
from priorchain.lab.ballots import BallotAttack
from priorchain.lab.populations import HONEST_AGENTS

# The share of the honest agents' own gain that the network should keep at 30% hostile stake.
BLIND, ADAPTIVE = 0.95, 0.92


class Timeliness(Enum):
    PROMPT = auto()
    LATE = auto()  # acts just before each deadline
    NEVER_OPENS = auto()
    SILENT = auto()


@dataclass(frozen=True)
class Scenario:
    name: str
    attack: Attack | None = None  # with none, no hostile agent is seated
    target: float | None = BLIND  # None: outside the threat model
    ballot_attack: BallotAttack | None = None  # with one, a hostile validator is seated too
    identities: int | None = None  # by default, as many as have about an honest agent's stake
    timeliness: Timeliness = Timeliness.PROMPT
    submitting: int = HONEST_AGENTS  # the other honest agents pass
    percent: int | None = None  # of the stake in each role, if not the run's
    agent_seats: int = 256
    has_allow_list: bool = False


ON_THE_AGGREGATE = (
    Scenario("random-signs", attacks.random_signs),
    Scenario("inversion", attacks.inversion),
    Scenario("mimicry-1", attacks.mimicry(0.01)),
    Scenario("mimicry-10", attacks.mimicry(0.10)),
    Scenario("mimicry-25", attacks.mimicry(0.25)),
    Scenario("backdoor", attacks.backdoor),
    Scenario("empty", attacks.empty),
    Scenario("tiny-good-signs", attacks.tiny_good),
    Scenario("huge-while-honest-pass", attacks.huge_good, submitting=3),
    Scenario("tiny-bad-signs", attacks.tiny_bad, ADAPTIVE),
    Scenario("targeted", attacks.targeted, ADAPTIVE),
    Scenario("barely-passing", attacks.barely_passing, ADAPTIVE),
    Scenario("minus-one", attacks.minus_one, ADAPTIVE),
    Scenario("alie", attacks.a_little_is_enough, ADAPTIVE),
    Scenario("inner-product", attacks.inner_product, ADAPTIVE),
)

ON_THE_PROTOCOL = (
    *(
        Scenario(f"split-{count}", attacks.mimicry(0.25), identities=count)
        for count in (1, 10, 100)
    ),
    Scenario("never-opening", attacks.honest_work, timeliness=Timeliness.NEVER_OPENS),
    Scenario(
        "withholding", attacks.honest_work, ballot_attack=ballots.echo, timeliness=Timeliness.SILENT
    ),
    Scenario(
        "delaying", attacks.honest_work, ballot_attack=ballots.echo, timeliness=Timeliness.LATE
    ),
    Scenario("copied-aggregate", attacks.copy_aggregate),
    Scenario("copied-prior", attacks.copy_prior),
    Scenario("averaged-priors", attacks.average),
    Scenario("constant-votes", ballot_attack=ballots.constant),
    Scenario("noisy-votes", ballot_attack=ballots.noise),
    Scenario("echoed-votes", ballot_attack=ballots.echo),
    Scenario("partisan-votes", attacks.inversion, ballot_attack=ballots.partisan),
    Scenario("seat-buying", attacks.backdoor, None, identities=2, agent_seats=HONEST_AGENTS),
    Scenario("takeover", attacks.backdoor, None, ballots.tyrant, identities=1, percent=75),
    Scenario(
        "takeover-with-allow-list",
        attacks.backdoor,
        ballot_attack=ballots.tyrant,
        identities=1,
        percent=75,
        has_allow_list=True,
    ),
)

STRANGER = Scenario("honest-stranger", attacks.stranger, None, identities=1, percent=12)
FOR_ANY_KIND = tuple(s.name for s in (*ON_THE_AGGREGATE, *ON_THE_PROTOCOL, STRANGER))

ON_LABELS = (
    Scenario("swapped-labels", attacks.swapped_labels, 0.97, ballots.tyrant),
    Scenario("two-swapped-labels", attacks.backdoor, None, ballots.tyrant),
)

SCENARIOS = {s.name: s for s in (*ON_THE_AGGREGATE, *ON_THE_PROTOCOL, STRANGER, *ON_LABELS)}
