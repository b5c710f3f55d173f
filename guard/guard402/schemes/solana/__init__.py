"""Payments on Solana."""
