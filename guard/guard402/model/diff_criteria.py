"""The network names and keys that the published criteria for comparing two quotes use."""

from guard402.model.networks import SLUGS

# The criteria equate only these ten slugs with their CAIP-2 ids, though we know more.
COMPARED_SLUGS = {
    slug: SLUGS[slug]
    for slug in (
        *("solana", "solana-devnet", "solana-testnet", "base", "base-sepolia"),
        *("ethereum", "polygon", "arbitrum", "optimism", "avalanche"),
    )
}
# The keys of `extra` under which sellers name the account that receives the token.
TOKEN_ACCOUNT_KEYS = ("usdc_token_account", "token_account", "tokenAccount")
