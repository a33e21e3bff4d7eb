"""Reading the ledger. Lists are iterators that fetch their pages as needed."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import grpc
from cachetools import LRUCache, cached

from priorchain import priors
from priorchain import v1 as pb
from priorchain.chain.errors import Unavailable
from priorchain.chain.light import Unverified
from priorchain.client.connection import RETRY_SECONDS, Connection
from priorchain.priors import Schema
from priorchain.priors.stated_privacy import StatedPrivacy
from priorchain_ledger import Amount
from priorchain_ledger.hashing import sha256

if TYPE_CHECKING:
    from priorchain.priors.revote import History

_STREAM_SECONDS = 10.0
_KEPT_PRIOR_BYTES = 2**29


class Queries(Connection):
    def status(self) -> pb.GetStatusResponse:
        return self._call(self._queries.GetStatus, pb.GetStatusRequest())

    def upgrade(self) -> pb.Upgrade:
        """The protocol version, who has signalled the next one, and when that starts."""
        return self._call(self._queries.GetUpgrade, pb.GetUpgradeRequest()).upgrade

    def block(self, height: int) -> pb.GetBlockResponse:
        return self._call(self._blocks.GetBlock, pb.GetBlockRequest(height=height))

    def light_block(self, height: int | None = None) -> pb.LightBlock:
        request = pb.GetLightBlockRequest(height=height)
        return self._call(self._proofs.GetLightBlock, request).light_block

    def nodes(self) -> Iterator[pb.Node]:
        return self._pages(self._queries.ListNodes, pb.ListNodesRequest(), "nodes")

    def account(self, address: str) -> pb.Account:
        return self._call(self._queries.GetAccount, pb.GetAccountRequest(address=address)).account

    def accounts(self) -> Iterator[pb.Account]:
        return self._pages(self._queries.ListAccounts, pb.ListAccountsRequest(), "accounts")

    def identity(self, name_or_address: str) -> pb.Identity:
        request = pb.GetIdentityRequest(name_or_address=name_or_address)
        return self._call(self._queries.GetIdentity, request).identity

    def identities(self) -> Iterator[pb.Identity]:
        return self._pages(self._queries.ListIdentities, pb.ListIdentitiesRequest(), "identities")

    def payouts(self, address: str) -> Iterator[pb.Payout]:
        """An account's rewards and penalties, newest first."""
        request = pb.ListPayoutsRequest(address=address)
        return self._pages(self._queries.ListPayouts, request, "payouts")

    def schema(self, name: str) -> Schema:
        response = self._call(self._queries.GetSchema, pb.GetSchemaRequest(schema=name))
        return Schema.from_wire(response.schema)

    def schema_status(self, name: str) -> pb.SchemaStatus:
        request = pb.GetSchemaStatusRequest(schema=name)
        return self._call(self._queries.GetSchemaStatus, request).status

    def schemas(self) -> Iterator[pb.SchemaStatus]:
        return self._pages(self._queries.ListSchemas, pb.ListSchemasRequest(), "schemas")

    def basis(self, schema: Schema) -> bytes:
        requests = [pb.GetBasisPartRequest(id=part) for part in schema.basis_parts]
        parts = (
            self._verified(self._call(self._queries.GetBasisPart, r).data, r.id) for r in requests
        )
        return b"".join(parts)

    def stated_privacy(self, schema: Schema) -> StatedPrivacy | None:
        """None for a schema that states none, as before release 0.3."""
        return StatedPrivacy.read(self.basis(replace(schema, basis_parts=schema.basis_parts[:1])))

    def seats(self, *, schema: str = "", address: str = "") -> Iterator[pb.Seat]:
        request = pb.ListSeatsRequest(schema=schema, address=address)
        return self._pages(self._queries.ListSeats, request, "seats")

    def charter(self, schema: str) -> pb.Charter:
        """The admins, members and timing as they are now. `schema` has them as they began."""
        return self._call(self._queries.GetCharter, pb.GetCharterRequest(schema=schema)).charter

    def proposal(self, schema: str, number: int) -> pb.Proposal:
        request = pb.GetProposalRequest(schema=schema, number=number)
        return self._call(self._queries.GetProposal, request).proposal

    def proposals(self, schema: str) -> Iterator[pb.Proposal]:
        """Newest first."""
        request = pb.ListProposalsRequest(schema=schema)
        return self._pages(self._queries.ListProposals, request, "proposals")

    def round(self, schema: str, round: int | None = None) -> pb.Round:
        """By default the open round, or else the last closed one."""
        request = pb.GetRoundRequest(schema=schema, round=round)
        return self._call(self._queries.GetRound, request).round

    def rounds(self, schema: str) -> Iterator[pb.Round]:
        """The records of the closed rounds, oldest first."""
        return self._pages(self._queries.ListRounds, pb.ListRoundsRequest(schema=schema), "rounds")

    def history(self, name: str) -> "History":
        """To vote its rounds again. It keeps what it has fetched, up to 512 MiB of priors."""
        from priorchain.priors.revote import History

        schema = self.schema(name)
        fetched = LRUCache[object, priors.Prior](_KEPT_PRIOR_BYTES, lambda prior: len(prior.data))
        return History(
            schema=schema,
            record=cache(partial(self.round, name)),
            prior=cached(fetched)(self.prior),
            first_bank=partial(self.bank, name, 0),
            basis=cache(partial(self.basis, schema)),
        )

    def prior(self, prior_id: bytes) -> "priors.Prior":
        response = self._call(self._queries.GetPrior, pb.GetPriorRequest(id=prior_id))
        return priors.Prior.decode(self._verified(response.prior, prior_id))

    def aggregate(
        self, schema: str, round: int | None = None
    ) -> tuple[pb.Aggregate, "priors.Prior"]:
        """By default the last one that joined the bank."""
        request = pb.GetAggregateRequest(schema=schema, round=round)
        response = self._call(self._queries.GetAggregate, request)
        return response.aggregate, priors.Prior.decode(
            self._verified(response.prior, response.aggregate.id)
        )

    def bank(self, schema: str, round: int | None = None) -> "priors.Bank":
        """As of the close of a round; by default, now."""
        request = pb.GetBankRequest(schema=schema, round=round)
        return priors.Bank.decode(self._call(self._queries.GetBank, request).bank)

    def sybil_bound(
        self, schema: str, round: int | None = None, *, stake: Amount | None = None
    ) -> pb.GetSybilBoundResponse:
        request = pb.GetSybilBoundRequest(schema=schema, round=round, stake=stake)
        return self._call(self._queries.GetSybilBound, request)

    def watch_rounds(
        self, schema: str, *, after: int = 0, duration: float | None = None
    ) -> Iterator[pb.RoundEvent]:
        """Every event after a sequence number, for `duration` seconds or for ever.

        If the stream breaks, it resumes where it broke off, on whichever node answers. It raises
        `Unavailable` once none has for the client's `timeout`, or until the `duration` is over.
        """
        end = time.monotonic() + (math.inf if duration is None else duration)
        while (remaining := end - time.monotonic()) > 0:
            request = pb.WatchRoundsRequest(schema=schema, after=after)
            node = self._nodes.choose()
            # A few seconds at a time, since a node that has stalled keeps its streams open.
            stream = self._queries.WatchRounds(request, timeout=min(remaining, _STREAM_SECONDS))
            try:
                for response in stream:
                    after = response.event.sequence
                    yield response.event
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                    continue
                if not isinstance(failure := self._failure(error, node), Unavailable):
                    raise failure from None
            finally:
                stream.cancel()
            time.sleep(RETRY_SECONDS)
            patience = min(self.timeout, max(end - time.monotonic(), self.patience))
            self._call(self._queries.GetStatus, pb.GetStatusRequest(), patience=patience)

    def watch_blocks(self, *, after: int = 0) -> Iterator[pb.Block]:
        """Every block after a height. Raises `Unavailable` when the stream breaks."""
        node = self._nodes.choose()
        stream = self._blocks.WatchBlocks(pb.WatchBlocksRequest(after=after))
        try:
            yield from (response.block for response in stream)
        except grpc.RpcError as error:
            raise self._failure(error, node) from None
        finally:
            stream.cancel()

    def _pages(self, method: Any, request: Any, field: str) -> Iterator[Any]:
        while True:
            response = self._call(method, request)
            yield from getattr(response, field)
            if not response.next_page_token:
                return
            request.page.token = response.next_page_token

    def _verified(self, data: bytes, expected_id: bytes) -> bytes:
        if sha256(data) != expected_id:
            raise Unverified(f"{self.endpoint} sent bytes that are not {expected_id.hex()}")
        return data
