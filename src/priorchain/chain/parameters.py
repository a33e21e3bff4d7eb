"""The chain's parameters and limits. The genesis fixes them."""

from typing import Self

from pydantic import Field, model_validator

from priorchain.chain.file_model import FileModel, Tokens
from priorchain.chain.transactions import MAX_TRANSACTION_BYTES
from priorchain_ledger import Amount

DAY_MS = 24 * 3_600_000
_YEAR_MS = 365 * DAY_MS


class Parameters(FileModel):
    # Fees, which are burned.
    fee: Tokens = Amount.parse("0.001")
    fee_per_byte: Tokens = Amount.parse("0.000001")

    # Bonds and penalties.
    min_bond: Tokens = Amount.tokens(25)
    bond_percent: int = Field(default=1, ge=0, le=100)
    unopened_burn_percent: int = Field(default=10, ge=0, le=100)
    harmful_quality: int = Field(default=300, gt=0, le=500)
    double_sign_percent: int = Field(default=5, ge=0, le=100)

    # Running time.
    max_block_gap_ms: int = Field(default=5_000, ge=100, le=60_000)
    unbonding_ms: int = Field(default=21 * DAY_MS, gt=0, le=_YEAR_MS)
    max_absence_ms: int = Field(default=7 * DAY_MS, gt=0, le=_YEAR_MS)

    # The work in one block.
    max_block_bytes: int = Field(default=4 * 2**20, ge=MAX_TRANSACTION_BYTES, le=8 * 2**20)
    max_block_transactions: int = Field(default=2_000, gt=0, le=50_000)
    max_releases_per_block: int = Field(default=256, gt=0, le=10_000)
    max_nodes: int = Field(default=100, gt=0, le=1_000)

    # What a schema may ask for.
    min_window_ms: int = Field(default=1_000, gt=0)
    max_window_ms: int = Field(default=DAY_MS, le=_YEAR_MS)
    max_interval_ms: int = Field(default=30 * DAY_MS, ge=0, le=_YEAR_MS)
    min_seat_stake: Tokens = Amount.tokens(1)
    max_agent_seats: int = Field(default=256, gt=0, le=1_024)
    max_validator_seats: int = Field(default=64, gt=0, le=256)
    max_elements: int = Field(default=2_049, gt=0)
    max_candidates: int = Field(default=16_384, gt=0)
    max_basis_parts: int = Field(default=64, gt=0)
    max_allowed: int = Field(default=1_024, ge=0)
    max_gain: int = Field(default=16_000_000, gt=0, lt=2**32)  # micro-nats, in a ballot

    @model_validator(mode="after")
    def _check_relations(self) -> Self:
        if not self.min_window_ms <= self.max_window_ms:
            raise ValueError("min_window_ms exceeds max_window_ms")
        if not self.max_window_ms < self.max_absence_ms:
            raise ValueError("one missed window would cost a seat: raise max_absence_ms")
        # Evidence lasts half the unbonding. The other half covers the two blocks that a node
        # still signs after it has unstaked.
        if self.unbonding_ms < 4 * self.max_block_gap_ms:
            raise ValueError("unbonding_ms must be at least 4 times max_block_gap_ms")
        if not self.min_seat_stake:
            raise ValueError("min_seat_stake must be more than zero")
        return self

    # These follow from the unbonding period, which sets a network's pace. A parameter of their own
    # would be missing from the genesis of every network that began on protocol 1.

    @property
    def upgrade_delay_blocks(self) -> int:
        """The notice that a signal gives: a day of CometBFT's blocks, and 10 on a devnet."""
        return max(self.unbonding_ms // 10_000, 10)

    @property
    def jail_after_ms(self) -> int:
        """How long a node may sign nothing: an hour, and 30 s on a devnet."""
        return min(self.unbonding_ms // 2, 3_600_000)

    def transaction_fee(self, size: int) -> Amount:
        return self.fee + size * self.fee_per_byte

    def bond(self, stake: Amount) -> Amount:
        return max(self.min_bond, stake.share(self.bond_percent, 100))
