"""What a seller's Bazaar declaration asks of a request, and whether a request meets it."""
