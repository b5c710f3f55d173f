"""What was spent, and whether the chain agrees."""
