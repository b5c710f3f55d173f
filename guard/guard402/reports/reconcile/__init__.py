"""Checks a run record against the chain, by the criteria `subset-s-reconciliation/v1`.

The steps are: parse the `record`, value its steps (`pricing`), gather `evidence` of their
transactions (`reading`, with `solana_transfers` and `evm_transfers`), grade them (`anchoring`,
`confirmation`), compute the `factors`, and build the `report`. `precheck` needs no chain.
docs/reference/reconciliation.md explains the codes, such as F6, K2 and S3.
"""
