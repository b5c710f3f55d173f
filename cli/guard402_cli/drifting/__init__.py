"""Shows diffs and history."""
