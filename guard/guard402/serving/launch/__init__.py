"""`guard402 run`: one command, behind a gateway of its own."""
