"""What the commands that probe share: their flags, and how their results look."""
