"""After members are forgotten, a language model's bank must train on before it is served.

The priors that remain answered the bank as it was, so by themselves they do not add up.
"""

from priorchain import v1 as pb
from priorchain.client import Client

RECOVERY_ROUNDS = 6


def rounds_to_recover(client: Client, name: str, round: int) -> int:
    """For the bank after that round. A round counts if its validators appraised a step."""
    trained = 0
    while round and trained < RECOVERY_ROUNDS:
        record = client.round(name, round)
        if record.forgotten:
            return RECOVERY_ROUNDS - trained
        trained += record.outcome in (pb.OUTCOME_ACCEPTED, pb.OUTCOME_REJECTED)
        round = record.restored_round if record.outcome == pb.OUTCOME_ROLLED_BACK else round - 1
    return 0
