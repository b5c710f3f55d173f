"""What the user's own RPCs show of a payment or a balance."""
