"""Subset-S reconciliation: a run record against the chain. Start at report.py."""
