"""What may be paid: the rules on a challenge, the user's limits, and drift. It does no I/O."""
