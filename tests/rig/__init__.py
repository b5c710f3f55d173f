"""Local chains, with the official x402 SDK as facilitator and seller. Loopback only."""
