"""CometBFT's stores for a node that starts from a snapshot.

They hold what `BootstrapState`, in CometBFT's node/node.go, would write. Its program has no command
for that, and its own state sync needs public RPC servers.
"""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain import cometbft
from priorchain.chain.keys import node_id
from priorchain.disk.files import sync_tree
from priorchain.node.consensus.cometbft import leveldb

_PREFIX = "snapshot-"
_GO_ZERO_TIME = {"seconds": -62_135_596_800}  # an absent vote must have it


def write(
    data: Path,
    parameters: pb.CometParameters,
    blocks: Sequence[pb.CometLightBlock],
    priorities: Mapping[bytes, int],
    earlier: Sequence[pb.CometLightBlock],
) -> None:
    """`blocks` are verified: the snapshot's, and the next two. `priorities` are the last one's.

    `earlier` are verified too. They are kept so that evidence against them can be checked.
    """
    last, current, _ = blocks
    height = last.header.height
    sets = [_validators(block, priorities) for block in blocks]
    parameters.version.app = current.header.version.app
    state = pb.CometState(
        version=pb.CometState.Version(consensus=current.header.version),
        chain_id=last.header.chain_id,
        initial_height=1,
        last_block_height=height,
        last_block_id=last.block_id,
        last_block_time=last.header.time,
        last_validators=sets[0],
        validators=sets[1],
        next_validators=sets[2],
        last_height_validators_changed=height + 2,
        consensus_params=parameters,
        last_height_consensus_params_changed=height + 1,
        last_results_hash=current.header.last_results_hash,
        app_hash=current.header.app_hash,
    )
    records = {
        "stateKey": state,
        f"consensusParamsKey:{height + 1}": pb.CometParametersInfo(
            consensus_params=parameters, last_height_changed=height + 1
        ),
        **{
            f"validatorsKey:{at}": pb.CometValidatorsInfo(validator_set=set, last_height_changed=at)
            for at, set in enumerate(sets, height)
        },
    }
    entries = {key: record.SerializeToString() for key, record in records.items()}
    entries["offlineStateSyncHeightKey"] = leveldb.varint(2 * height)  # in Go's signed form
    headers = {f"SC:{height}": _commit(last, sets[0]).SerializeToString()}
    for block in [last, *earlier]:
        at, voters = block.header.height, _validators(block, priorities)
        kept = pb.CometValidatorsInfo(validator_set=voters, last_height_changed=at)
        meta = pb.CometBlockMeta(block_id=block.block_id, header=block.header)
        entries[f"validatorsKey:{at}"] = kept.SerializeToString()
        headers[f"H:{at}"] = meta.SerializeToString()
        headers[f"C:{at}"] = _commit(block, voters).SerializeToString()
    leveldb.create(data / f"{_PREFIX}{height}" / "state.db", entries)
    leveldb.create(data / f"{_PREFIX}{height}" / "blockstore.db", headers)


def install(data: Path, height: int) -> None:
    """Before each start, with the ledger's height.

    CometBFT starts from such stores only once. So it gets a new copy until it has made a block.
    """
    for written in data.glob(f"{_PREFIX}*"):
        if written.name != f"{_PREFIX}{height}":
            shutil.rmtree(written)
            continue
        for store in written.iterdir():
            shutil.rmtree(data / store.name, ignore_errors=True)
            sync_tree(shutil.copytree(store, data / store.name))


def _validators(block: pb.CometLightBlock, priorities: Mapping[bytes, int]) -> pb.CometValidators:
    voters = {voter.key.ed25519: voter.power for voter in block.voters}
    validators = [
        pb.CometValidators.Validator(
            address=bytes.fromhex(node_id(key)),
            pub_key=pb.CometVoter.Key(ed25519=key),
            voting_power=voters[key],
            proposer_priority=priorities.get(key, 0),
        )
        for key in cometbft.in_order(voters)
    ]
    proposer = next(v for v in validators if v.address == block.header.proposer_address)
    return pb.CometValidators(validators=validators, proposer=proposer)


def _commit(block: pb.CometLightBlock, voters: pb.CometValidators) -> pb.CometCommit:
    """CometBFT panics on a bad signature here, however many good ones there are."""
    votes = {vote.node_key: vote for vote in block.precommits if cometbft.is_signed(block, vote)}
    commit = pb.CometCommit(height=block.header.height, round=block.round, block_id=block.block_id)
    for voter in voters.validators:
        if vote := votes.get(voter.pub_key.ed25519):
            commit.signatures.add(
                block_id_flag=pb.COMET_VOTE_KIND_COMMIT,
                validator_address=voter.address,
                timestamp=vote.timestamp,
                signature=vote.signature,
            )
        else:
            commit.signatures.add(block_id_flag=pb.COMET_VOTE_KIND_ABSENT, timestamp=_GO_ZERO_TIME)
    return commit
