"""The flow's `Chain` port, which loads the chain readers only when it must ask an RPC."""

from functools import cached_property
from typing import TYPE_CHECKING

from guard402.chains.setting import RpcSetting, urls_by_network
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import Landing

if TYPE_CHECKING:
    from guard402.chains.rpcs import Rpcs


class LazyRpcs:
    def __init__(self, setting: RpcSetting) -> None:
        self._urls = urls_by_network(setting)

    @cached_property
    def loaded(self) -> "Rpcs":
        from guard402.chains.rpcs import Rpcs

        return Rpcs(self._urls)

    def covers(self, network: str) -> bool:
        return network in self._urls

    def landing(self, purchase: Purchase) -> Landing:
        return self.loaded.landing(purchase)

    def blockhash(self, network: str) -> str:
        return self.loaded.blockhash(network)

    def lacks_account(self, network: str, address: str) -> bool:
        return self.loaded.lacks_account(network, address)

    def close(self) -> None:
        if "loaded" in vars(self):
            self.loaded.close()
