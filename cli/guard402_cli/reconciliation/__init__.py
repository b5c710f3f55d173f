"""The reconciliation report for people: one outline, as text or as a page."""
