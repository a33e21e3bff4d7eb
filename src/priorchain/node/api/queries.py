"""QueryService. Each answer is read from one snapshot."""

import threading
from collections.abc import Iterator

from cachetools import LRUCache, cached
from grpc import ServicerContext as Context

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.node.api.streams import follow
from priorchain.node.consensus.engine import Engine
from priorchain.node.protocol import banks, charters, proposals, schemas, sybil, upgrades, versions
from priorchain.node.views import records as views
from priorchain.node.views.certificates import certificate_unless_pruned
from priorchain.node.views.paging import read_page
from priorchain.v1.query_service_pb2_grpc import QueryServiceServicer
from priorchain_ledger import Address, Reason, Rejected, history, records

_CACHED_BANK_BYTES = 40 * 2**20  # two of the largest


class QueryService(QueryServiceServicer):
    def __init__(self, engine: Engine) -> None:
        self._engine, self._genesis = engine, engine.genesis
        self._snapshot = engine.store.snapshot
        self._reading_a_bank = threading.Lock()  # the largest old one takes 60 MB
        # Everyone asks for the same bank, and reading and encoding it cost more than sending it.
        responses = LRUCache[object, bytes](_CACHED_BANK_BYTES, getsizeof=len)
        self._bank_response = cached(responses, condition=threading.Condition())(self._encode_bank)

    def GetStatus(self, request: pb.GetStatusRequest, context: Context) -> pb.GetStatusResponse:
        with self._snapshot() as ledger:
            head, earliest = ledger.head(), history.earliest_height(ledger)
            version = versions.era(ledger).version
        return pb.GetStatusResponse(
            chain_id=self._genesis.chain_id,
            protocol_version=version,
            newest_protocol=max(versions.VERSIONS),
            earliest_height=earliest,
            engine=self._genesis.engine,
            height=head.height,
            state_hash=head.state_hash,
            time_ms=head.time,
            running_time_ms=head.running_time,
            max_gain=self._genesis.parameters.max_gain,
            fee=self._genesis.parameters.fee,
            fee_per_byte=self._genesis.parameters.fee_per_byte,
            min_bond=self._genesis.parameters.min_bond,
            bond_percent=self._genesis.parameters.bond_percent,
            problem=self._engine.problem(),
        )

    def GetUpgrade(self, request: pb.GetUpgradeRequest, context: Context) -> pb.GetUpgradeResponse:
        with self._snapshot() as ledger:
            upgrade = upgrades.describe(ledger, self._genesis, ledger.head().height)
        return pb.GetUpgradeResponse(upgrade=upgrade)

    def ListNodes(self, request: pb.ListNodesRequest, context: Context) -> pb.ListNodesResponse:
        with self._snapshot() as ledger:
            page, token = read_page(ledger, request.page, records.Node)
            nodes = [views.node(ledger, node) for node in page]
        return pb.ListNodesResponse(nodes=nodes, next_page_token=token)

    def GetAccount(self, request: pb.GetAccountRequest, context: Context) -> pb.GetAccountResponse:
        with self._snapshot() as ledger:
            account = views.account(
                ledger, self._genesis.parameters, Address.parse(request.address)
            )
        return pb.GetAccountResponse(account=account)

    def ListAccounts(
        self, request: pb.ListAccountsRequest, context: Context
    ) -> pb.ListAccountsResponse:
        with self._snapshot() as ledger:
            accounts, token = views.accounts(ledger, self._genesis.parameters, request.page)
        return pb.ListAccountsResponse(accounts=accounts, next_page_token=token)

    def GetIdentity(
        self, request: pb.GetIdentityRequest, context: Context
    ) -> pb.GetIdentityResponse:
        with self._snapshot() as ledger:
            return pb.GetIdentityResponse(identity=views.identity(ledger, request.name_or_address))

    def ListIdentities(
        self, request: pb.ListIdentitiesRequest, context: Context
    ) -> pb.ListIdentitiesResponse:
        with self._snapshot() as ledger:
            page, token = read_page(ledger, request.page, records.Identity)
        identities = [pb.Identity(**vars(identity)) for identity in page]
        return pb.ListIdentitiesResponse(identities=identities, next_page_token=token)

    def ListPayouts(
        self, request: pb.ListPayoutsRequest, context: Context
    ) -> pb.ListPayoutsResponse:
        address = Address.parse(request.address)
        with self._snapshot() as ledger:
            page, token = read_page(ledger, request.page, records.Payout, address, descending=True)
            earliest = history.earliest_height(ledger)
        return pb.ListPayoutsResponse(
            payouts=map(views.payout, page), next_page_token=token, earliest_height=earliest
        )

    def GetSchema(self, request: pb.GetSchemaRequest, context: Context) -> pb.GetSchemaResponse:
        with self._snapshot() as ledger:
            definition = schemas.definition_of(ledger, schemas.progress_of(ledger, request.schema))
        response = pb.GetSchemaResponse(definition=definition)
        response.schema.MergeFromString(definition)
        return response

    def GetSchemaStatus(
        self, request: pb.GetSchemaStatusRequest, context: Context
    ) -> pb.GetSchemaStatusResponse:
        with self._snapshot() as ledger:
            progress = schemas.progress_of(ledger, request.schema)
            return pb.GetSchemaStatusResponse(status=views.schema_status(ledger, progress))

    def ListSchemas(
        self, request: pb.ListSchemasRequest, context: Context
    ) -> pb.ListSchemasResponse:
        with self._snapshot() as ledger:
            page, token = read_page(ledger, request.page, records.Progress)
            statuses = views.schema_statuses(ledger, page)
        return pb.ListSchemasResponse(schemas=statuses, next_page_token=token)

    def GetBasisPart(
        self, request: pb.GetBasisPartRequest, context: Context
    ) -> pb.GetBasisPartResponse:
        with self._snapshot() as ledger:
            part = ledger.get(records.BasisPart, request.id)
        if part is None:
            raise Rejected(Reason.NOT_FOUND, f"there is no basis part {request.id.hex():.64}")
        return pb.GetBasisPartResponse(data=part.data)

    def ListSeats(self, request: pb.ListSeatsRequest, context: Context) -> pb.ListSeatsResponse:
        where: dict[str, object] = {}
        with self._snapshot() as ledger:
            if request.schema:
                where["schema"] = schemas.progress_of(ledger, request.schema).schema
            if request.address:
                where["address"] = Address.parse(request.address)
            page, token = read_page(ledger, request.page, records.Seat, where=where)
            seats = [views.seat(ledger, seat) for seat in page]
        return pb.ListSeatsResponse(seats=seats, next_page_token=token)

    def GetCharter(self, request: pb.GetCharterRequest, context: Context) -> pb.GetCharterResponse:
        with self._snapshot() as ledger:
            return pb.GetCharterResponse(charter=charters.describe(ledger, request.schema))

    def GetProposal(
        self, request: pb.GetProposalRequest, context: Context
    ) -> pb.GetProposalResponse:
        with self._snapshot() as ledger:
            stored = proposals.proposal_of(ledger, request.schema, request.number)
            found = proposals.describe(ledger, stored, ledger.head().time)
        return pb.GetProposalResponse(proposal=found)

    def ListProposals(
        self, request: pb.ListProposalsRequest, context: Context
    ) -> pb.ListProposalsResponse:
        with self._snapshot() as ledger:
            name, time = schemas.progress_of(ledger, request.schema).schema, ledger.head().time
            page, token = read_page(ledger, request.page, records.Proposal, name, descending=True)
            found = [proposals.describe(ledger, proposal, time) for proposal in page]
        return pb.ListProposalsResponse(proposals=found, next_page_token=token)

    def GetRound(self, request: pb.GetRoundRequest, context: Context) -> pb.GetRoundResponse:
        with self._snapshot() as ledger:
            return pb.GetRoundResponse(
                round=views.any_round(ledger, request.schema, _round(request))
            )

    def ListRounds(self, request: pb.ListRoundsRequest, context: Context) -> pb.ListRoundsResponse:
        with self._snapshot() as ledger:
            schemas.progress_of(ledger, request.schema)
            page, token = read_page(ledger, request.page, records.ClosedRound, request.schema)
        response = pb.ListRoundsResponse(next_page_token=token)
        for closed in page:
            response.rounds.add().MergeFromString(closed.data)
        return response

    def GetPrior(self, request: pb.GetPriorRequest, context: Context) -> pb.GetPriorResponse:
        with self._snapshot() as ledger:
            return pb.GetPriorResponse(prior=banks.prior_of(ledger, request.id).data)

    def GetAggregate(
        self, request: pb.GetAggregateRequest, context: Context
    ) -> pb.GetAggregateResponse:
        with self._snapshot() as ledger:
            aggregate = views.aggregate(ledger, request.schema, _round(request))
            prior = banks.prior_of(ledger, aggregate.id)
        return pb.GetAggregateResponse(aggregate=aggregate, prior=prior.data)

    def GetBank(self, request: pb.GetBankRequest, context: Context) -> bytes:  # type: ignore[override]
        with self._snapshot() as ledger:
            number = views.closed_number(ledger, request.schema, _round(request), first=0)
        return self._bank_response(request.schema, number)

    def _encode_bank(self, schema: str, number: int) -> bytes:
        with self._reading_a_bank, self._snapshot() as ledger:
            bank = banks.encoded_as_of(ledger, schema, number)
        return wire.with_field(pb.GetBankResponse(round=number), "bank", bank)

    def GetSybilBound(
        self, request: pb.GetSybilBoundRequest, context: Context
    ) -> pb.GetSybilBoundResponse:
        with self._snapshot() as ledger:
            record = views.played_round(ledger, request.schema, _round(request))
        given = request.stake if request.HasField("stake") else None
        certificate, why_not = certificate_unless_pruned(
            self._engine.store, self._genesis.parameters, record, given
        )
        stake = record.sybil_bound.stake_to_set_sign if given is None else given
        return pb.GetSybilBoundResponse(
            round=record.number,
            bound=record.sybil_bound,
            stake=stake,
            seats=sybil.seats_for(stake, record),
            certificate=certificate,
            why_no_certificate=why_not,
        )

    def WatchRounds(
        self, request: pb.WatchRoundsRequest, context: Context
    ) -> Iterator[pb.WatchRoundsResponse]:
        for event in follow(self._engine, context, request.schema, after=request.after):
            yield pb.WatchRoundsResponse(event=pb.RoundEvent.FromString(event.data))


def _round(
    request: pb.GetRoundRequest
    | pb.GetAggregateRequest
    | pb.GetBankRequest
    | pb.GetSybilBoundRequest,
) -> int | None:
    return request.round if request.HasField("round") else None
