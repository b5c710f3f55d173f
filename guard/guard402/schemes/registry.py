"""The schemes that guard402 can sign."""

from guard402.model.assets import Asset
from guard402.model.option import Option
from guard402.model.text import quoted
from guard402.policy.rules.subject import Rule
from guard402.schemes.evm.eip3009 import Eip3009
from guard402.schemes.scheme import Scheme
from guard402.schemes.solana.transfer import SolanaTransfer


class Schemes(dict[str, Scheme]):
    """Schemes by their stored id."""

    def register(self, scheme: Scheme) -> None:
        self[scheme.id] = scheme

    @property
    def rules(self) -> list[Rule]:
        # Two schemes of one family may share a rule, which must still run once.
        return list(dict.fromkeys(rule for scheme in self.values() for rule in scheme.rules))

    def handling(self, option: Option) -> Scheme | None:
        return next((scheme for scheme in self.values() if scheme.handles(option)), None)

    def usual_on(self, family: str) -> Scheme:
        """Returns the scheme that was registered first for a family of networks."""
        return next(scheme for scheme in self.values() if scheme.family == family)

    def obstacle(self, option: Option, asset: Asset | None) -> str | None:
        if scheme := self.handling(option):
            return scheme.obstacle(asset) if asset else None
        families = [scheme.family for scheme in self.values() if scheme.name == option.scheme]
        if not families:
            return f"guard402 does not sign the scheme {quoted(option.scheme)}"
        if option.family in families:
            return f"guard402 does not sign the transfer method {quoted(option.method)}"
        return None  # The network rule reports a network that we do not know.


SCHEMES = Schemes()
SCHEMES.register(Eip3009())
SCHEMES.register(SolanaTransfer())
