"""What nodes and clients share: keys, transactions, seals, the genesis, headers and proofs."""
