"""What x402 says: challenges, options, payloads, networks, assets and money. Pure."""
