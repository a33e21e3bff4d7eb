"""What it costs to answer each query and to render each page, without the network."""

import base64
import json
import time
from functools import partial
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.routing import Match

from bench.load.costs.meter import Meter
from bench.load.filled import SCHEMA, FilledLedger
from bench.load.largest import MANY_ROUNDS, OLD_BANK_ROUNDS, OLD_BANKS
from priorchain import v1 as pb
from priorchain.chain import transactions
from priorchain.node.api.blocks import BlockService
from priorchain.node.api.limits import Limits, Quotas
from priorchain.node.api.proofs import ProofService
from priorchain.node.api.queries import QueryService
from priorchain.node.api.transactions import TransactionService
from priorchain.node.consensus import presence
from priorchain.node.consensus.embedded import Orderer
from priorchain.node.consensus.engine import Engine
from priorchain.node.explorer import Index, explorer
from priorchain.node.views.certificates import certificate_of
from priorchain.simulation.rounds import RoundDriver
from priorchain_ledger.hashing import sha256
from priorchain_ledger.records import StoredBlock

_SERVICES = [QueryService, BlockService, ProofService, TransactionService]
_CONTEXT = SimpleNamespace(is_active=lambda: True)


def measure_queries(filled: FilledLedger, meter: Meter) -> None:
    part = bytes(transactions.MAX_TRANSACTION_BYTES - 400)
    filled.commit([filled.sign(filled.faucet, store_basis_part={"data": part})])
    filled.commit([])  # whose header signs the state
    engine, member, services = _engine(filled), filled.agents[1].address, []
    record, (heaviest, _, last_id) = RoundDriver(filled, SCHEMA).round(), _landmarks(filled)

    def forget() -> None:
        certificate_of.cache_clear()
        services[:] = [service(engine) for service in _SERVICES]

    def ask(method: str, request: Any) -> int:
        (respond,) = (getattr(s, method) for s in services if hasattr(s, method))
        answer = respond(request, _CONTEXT)
        answer = next(answer) if method.startswith("Watch") else answer
        answer = answer() if callable(answer) else answer
        return len(answer if isinstance(answer, bytes) else answer.SerializeToString())

    def query(method: str, remark: str = "", refusal: str = "", **fields: Any) -> None:
        request = getattr(pb, f"{method}Request")(**fields)
        options = {"forget": forget} if "first" in remark else {}
        name = f"`{method}`{remark and ', '}{remark}"
        meter.measure(name, partial(ask, method, request), request.ByteSize(), refusal, **options)
        asked.add(method)

    asked = {"SendTransaction", "SendTransactions"}  # those are the actions
    forget()
    query("GetStatus")
    query("GetUpgrade")
    query("GetCharter", schema=SCHEMA)
    query("GetProposal", "", "NOT_FOUND", schema=SCHEMA, number=1)
    query("ListProposals", schema=SCHEMA)
    query("GetNonce", signer=member)
    query("AwaitReceipt", transaction_id=last_id)
    query("GetAccount", address=member)
    query("GetAccount", "", "BAD_ADDRESS", address="é" * 8_000)
    query("GetIdentity", name_or_address=member)
    query("GetIdentity", "", "NOT_FOUND", name_or_address="é" * 8_000)
    for method in ("ListAccounts", "ListIdentities", "ListNodes", "ListSchemas", "ListSeats"):
        query(method)
    query("ListSeats", "", "BAD_ARGUMENT", page={"token": _token("[" * 12_000)})
    query("ListPayouts", address=member)
    for method in ("GetSchema", "GetSchemaStatus", "GetRound", "GetAggregate", "WatchRounds"):
        query(method, schema=SCHEMA)
    query("GetRound", "", "NOT_FOUND", schema=SCHEMA, round=2)
    query("ListRounds", schema=MANY_ROUNDS)
    query("GetBasisPart", id=sha256(part))
    query("GetPrior", id=record.aggregate.id)
    query("GetBank", "the first time", schema=SCHEMA)
    query("GetBank", "again", schema=SCHEMA)
    query("GetBank", "an old one, the first time", schema=OLD_BANKS, round=OLD_BANK_ROUNDS - 1)
    query("GetSybilBound", "the first time", schema=SCHEMA)
    query("GetSybilBound", "again", schema=SCHEMA)
    query("GetBlock", height=heaviest)
    query("WatchBlocks", after=heaviest - 1)
    query("GetLightBlock", height=heaviest)
    greeting = presence.greeting(filled._orderer, filled.genesis.chain_id)
    query("Greet", **{field.name: value for field, value in greeting.ListFields()})
    query("GetProof", schema=SCHEMA, round=1)
    if missed := {m for s in _SERVICES for m in vars(s) if m[0].isupper()} - asked:
        raise RuntimeError(f"the benchmark does not call {missed}")


def measure_pages(filled: FilledLedger, meter: Meter) -> None:
    engine, visited = _engine(filled), set()
    heaviest, fullest, last_id = _landmarks(filled)

    index = Index(filled.path.with_name("explorer.db"), filled.machine.store, filled.genesis)
    start = time.process_time()
    while index.step():  # a node does this in the background, whether or not anyone visits
        pass
    print(f"Indexing the whole ledger took {time.process_time() - start:.1f} s.\n")
    site = explorer(engine, index, Quotas(Limits()))

    def get(url: str) -> int:
        parts = urlsplit(url)
        scope = {"type": "http", "method": "GET", "client": ("127.0.0.1", 0), "headers": []}
        scope |= {"path": parts.path, "query_string": parts.query.encode()}
        matches = ((route, *route.matches(scope)) for route in site.routes)
        route, found = next((r, found) for r, match, found in matches if match == Match.FULL)
        visited.add(route.path)
        return len(route.endpoint(Request(scope | found)).body)

    def page(name: str, url: str, refusal: str = "") -> None:
        meter.measure(name, partial(get, url), len(url), refusal)

    page("The network", "/")
    page("The largest schema", f"/schemas/{SCHEMA}")
    page("A schema of many full rounds", f"/schemas/{MANY_ROUNDS}")
    page("A full round", f"/schemas/{SCHEMA}/rounds/1")
    page("25 rounds", f"/schemas/{MANY_ROUNDS}/rounds")
    page("25 members", f"/schemas/{MANY_ROUNDS}/members")
    page("25 blocks of priors", f"/blocks?page={_token(json.dumps([heaviest + 25]))}")
    page("The words", "/words")
    page("Accounts", "/accounts")
    page("An account", f"/accounts/{filled.agents[1].address}")
    page("A block of priors", f"/blocks/{heaviest}")
    page("A block of 2,000", f"/blocks/{fullest}")
    page("25 priors' transactions", f"/transactions?before={heaviest + 25}")
    page("The last transaction of 2,000", f"/transactions/{last_id.hex()}")
    page("A search", "/find?q=rich")
    page("A search", f"/find?q={'x' * 60_000}", "NOT_FOUND")
    if missed := {route.path for route in site.routes} - visited - {"/static"}:
        raise RuntimeError(f"the benchmark does not visit {missed}")


def _engine(filled: FilledLedger) -> Engine:
    return Orderer(filled.machine, filled._orderer, filled.path.with_name("unused.json"))


def _landmarks(filled: FilledLedger) -> tuple[int, int, bytes]:
    """The first block of the largest priors, a block of 2,000, and the id of its last."""
    heaviest = RoundDriver(filled, SCHEMA).round().opened_height + 2
    for height in range(heaviest, 0, -1):
        (stored,) = filled.read(lambda ledger, at: ledger.scan(StoredBlock, at), height)
        raws = pb.Block.FromString(stored.data).transactions
        if len(raws) == filled.genesis.parameters.max_block_transactions:
            return heaviest, height, transactions.verify(raws[-1], filled.genesis.chain_id).id
    raise RuntimeError("no block is full")


def _token(text: str) -> str:
    return base64.urlsafe_b64encode(text.encode()).decode()
