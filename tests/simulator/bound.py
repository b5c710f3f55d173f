"""The chain model for an EVM seller that has the nonce derived from its terms."""

from guard402.dialects.http import OverHttp
from tests.simulator.evm import EvmChain


class NamingDialect(OverHttp):
    """Puts the purchase's id before the real nonce, so the oracle knows whose each nonce is."""

    def required_nonce(self, challenge, option, payment_id):
        return f"{payment_id}/{super().required_nonce(challenge, option, payment_id)}"


class BoundChain(EvmChain):
    dialect = NamingDialect(2)
    extensions = {"mppx": {"info": {"method": "GET"}}}  # noqa: RUF012
    shares_nonces = False
    paths = ("retry-unsafe", "new nonce")
