"""The RPCs behind `rpc="public"`. None needs a key. A network's two have different operators."""

PUBLIC_RPCS = {
    "base": ("https://mainnet.base.org", "https://base-rpc.publicnode.com"),
    "base-sepolia": ("https://sepolia.base.org", "https://base-sepolia-rpc.publicnode.com"),
    "ethereum": ("https://ethereum-rpc.publicnode.com", "https://eth.drpc.org"),
    "polygon": ("https://polygon-bor-rpc.publicnode.com", "https://polygon.drpc.org"),
    "arbitrum": ("https://arb1.arbitrum.io/rpc", "https://arbitrum-one-rpc.publicnode.com"),
    "arbitrum-sepolia": (
        "https://sepolia-rollup.arbitrum.io/rpc",
        "https://arbitrum-sepolia-rpc.publicnode.com",
    ),
    "avalanche": (
        "https://api.avax.network/ext/bc/C/rpc",
        "https://avalanche-c-chain-rpc.publicnode.com",
    ),
    "celo": ("https://forno.celo.org", "https://celo-rpc.publicnode.com"),
    "sei": ("https://evm-rpc.sei-apis.com", "https://sei-evm-rpc.publicnode.com"),
    "monad": ("https://rpc.monad.xyz", "https://monad-mainnet.drpc.org"),
    "monad-testnet": ("https://testnet-rpc.monad.xyz", "https://monad-testnet.drpc.org"),
    "flare": ("https://flare-api.flare.network/ext/C/rpc", "https://flare.public-rpc.com"),
    "stable": ("https://rpc.stable.xyz",),
    "solana": ("https://api.mainnet-beta.solana.com", "https://solana-rpc.publicnode.com"),
    "solana-devnet": ("https://api.devnet.solana.com",),
}
