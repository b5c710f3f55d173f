"""The console: one local page on which an operator sees the spending, and answers holds."""
