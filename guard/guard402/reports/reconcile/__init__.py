"""Checks a run record against the chain, by the criteria `subset-s-reconciliation/v1`.

The steps are: parse the `record`, value its steps (`pricing`), read their transactions
(`solana_transfers`), grade them (`anchoring`), compute the `factors`, and build the `report`.
`precheck` needs no chain. docs/reconciliation.md explains the codes, such as F6, K2 and S3.
"""
