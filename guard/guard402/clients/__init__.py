"""One adapter for each client library, and the exchange that they all share."""
