"""The queries that a client can check against a signed header, when it is given a `Trust`."""

import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from priorchain import priors
from priorchain import v1 as pb
from priorchain.chain.light import Header, LightClient, Trust
from priorchain.client.queries import Queries
from priorchain.client.tls import Tls
from priorchain.priors import Schema
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.client.evidence import Evidence


class VerifiedQueries(Queries):
    def __init__(
        self,
        endpoint: str | Sequence[str],
        *,
        trust: Trust | None = None,
        tls: Tls | None = None,
        timeout: float = 30.0,
        patience: float = 2.0,
    ) -> None:
        """With `trust`, `schema`, `round`, `aggregate` and `bank` are checked. Nothing else is."""
        super().__init__(endpoint, tls=tls, timeout=timeout, patience=patience)
        self._trust = trust
        self._light: LightClient | None = None
        # Proofs are fetched in turn, or an honest answer could arrive after a newer one.
        self._proving = threading.Lock()

    @property
    def trust(self) -> Trust | None:
        return self._trust

    @property
    def trusted_header(self) -> Header | None:
        """The latest header verified. Keep its height and hash, to start from next time."""
        return self._light.trusted if self._light else None

    def closed_rounds(self, schema: str) -> int:
        if self._trust is None:
            return self.schema_status(schema).closed_rounds
        return self._prove(schema).leaf.closed_rounds

    def schema(self, name: str) -> Schema:
        if self._trust is None:
            return super().schema(name)
        return Schema.from_wire(self._definition(name))

    def round(self, schema: str, round: int | None = None) -> pb.Round:
        """Only a closed round can be checked, so with `trust` the default is the last of those."""
        if self._trust is None:
            return super().round(schema, round)
        number = self.closed_rounds(schema) if round is None else round
        if not number:
            raise Rejected(Reason.NOT_FOUND, f"{schema} has no such closed round")
        return pb.Round.FromString(self._prove(schema, number).record)

    def aggregate(
        self, schema: str, round: int | None = None
    ) -> tuple[pb.Aggregate, "priors.Prior"]:
        if self._trust is None:
            return super().aggregate(schema, round)
        record = self._last_accepted(schema) if round is None else self.round(schema, round)
        if not record.HasField("aggregate"):
            raise Rejected(Reason.NOT_FOUND, f"round {round} of {schema} has no aggregate")
        return record.aggregate, self.prior(record.aggregate.id)

    def bank(self, schema: str, round: int | None = None) -> "priors.Bank":
        if self._trust is None:
            return super().bank(schema, round)
        if round == 0:
            definition = self._definition(schema)
            if not (bank_id := definition.origin.bank_id):
                return priors.Bank.empty(definition.elements, len(definition.candidates))
        elif round is None:
            leaf = self._prove(schema).leaf
            round, bank_id = leaf.closed_rounds, leaf.bank_id
        else:
            bank_id = self.round(schema, round).bank_id
        response = self._call(self._queries.GetBank, pb.GetBankRequest(schema=schema, round=round))
        return priors.Bank.decode(self._verified(response.bank, bank_id))

    def evidence(self, schema: str, round: int) -> "Evidence":
        """For the bank after a closed round. Nothing in it is checked here."""
        from priorchain.client.evidence import Evidence

        response = self._call(self._queries.GetSchema, pb.GetSchemaRequest(schema=schema))
        proof = self._call(self._proofs.GetProof, pb.GetProofRequest(schema=schema, round=round))
        return Evidence(response.definition, proof)

    def _definition(self, name: str) -> pb.Schema:
        response = self._call(self._queries.GetSchema, pb.GetSchemaRequest(schema=name))
        schema_id = self._prove(name).leaf.schema_id
        return pb.Schema.FromString(self._verified(response.definition, schema_id))

    def _last_accepted(self, schema: str) -> pb.Round:
        """The leaf names the last round that changed the bank, which may be a rollback."""
        for number in range(self._prove(schema).leaf.last_accepted_round, 0, -1):
            if (record := self.round(schema, number)).aggregate.accepted:
                return record
        raise Rejected(Reason.NOT_FOUND, f"no aggregate has joined the bank of {schema} yet")

    def _prove(self, schema: str, round: int = 0) -> pb.GetProofResponse:
        from priorchain.client.evidence import check_proof  # it loads the ledger's records

        assert self._trust is not None
        with self._proving:
            self._light = self._light or LightClient(self._trust, self.light_block)
            proof = self._call(
                self._proofs.GetProof, pb.GetProofRequest(schema=schema, round=round)
            )
            header = self._light.verify(proof.light_block, time.time_ns() // 1_000_000)
        check_proof(proof, schema, round, header)
        return proof
