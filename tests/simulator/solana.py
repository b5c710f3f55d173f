"""The chain model for Solana, where two transactions of one purchase are two charges."""

from guard402.model.encoding import decode_header
from guard402.model.networks import SOLANA, SOLANA_MAINNET
from guard402.purchase.ports import ChainOutcome
from guard402.schemes.solana.transfer import SolanaTransfer
from tests.simulator.evm import Authorization, EvmChain, unsigned

USDC = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v"
*_WALLETS, _FEE_PAYER, _OTHER_FEE_PAYER = ("4" + letter * 43 for letter in "ABCDEF")


class SolanaChain(EvmChain):
    family, schemes = SOLANA, unsigned(SolanaTransfer)
    payers, payees = _WALLETS[:2], _WALLETS[2:]
    # Real money has one Solana network, so what moves instead is the fee payer.
    networks = tuple(
        {"network": SOLANA_MAINNET, "asset": USDC, "extra": {"feePayer": fee_payer}}
        for fee_payer in (_FEE_PAYER, _OTHER_FEE_PAYER)
    )
    shares_nonces = False
    paths = ("retry-unsafe",)

    @staticmethod
    def slot(authorization):
        """Only the very same bytes exclude each other."""
        return authorization

    def outcome(self, purchase, block_time):
        """Of the latest transaction alone, as that is all that the ledger keeps."""
        latest = Authorization(*decode_header(purchase.header)["payload"]["signed"])
        charge = self.charges.get(latest)
        if charge and charge.at <= block_time:
            return ChainOutcome("landed", latest.amount, latest.pay_to, "7" * 88)
        return ChainOutcome("dead" if block_time >= latest.valid_until else "unknown")
