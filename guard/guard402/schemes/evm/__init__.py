"""Payments on EVM networks."""
