"""What an account should keep back: under protocol 1, a stake cannot pay for its unstaking."""

from priorchain import v1 as pb
from priorchain.chain import transactions
from priorchain.chain.keys import Key
from priorchain.chain.parameters import Parameters
from priorchain_ledger import Amount
from priorchain_ledger.values import MAX_SUPPLY


def staking_fee(chain_id: str, parameters: Parameters) -> Amount:
    """The most that one transaction to stake or unstake can cost."""
    key, action = Key.from_seed(bytes(32)), pb.Action(unstake=pb.Unstake(amount=MAX_SUPPLY))
    body = transactions.build_body(key, action, transactions.new_salt())
    return parameters.transaction_fee(len(transactions.sign(key, chain_id, 2**63, body)))
