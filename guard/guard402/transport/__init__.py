"""Where a caller's client meets the purchase flow."""
