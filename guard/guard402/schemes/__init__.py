"""The ways to pay, each with its wallet and its way to read the chain."""
