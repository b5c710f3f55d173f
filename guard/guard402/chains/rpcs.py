"""The user's RPCs, behind the purchase flow's `Chain` port."""

from collections.abc import Mapping, Sequence
from typing import Literal

from guard402.purchase.payment import Purchase
from guard402.purchase.ports import Landing

RpcSetting = Mapping[str, str | Sequence[str]] | Literal["public"] | None


class Rpcs:
    def __init__(self, setting: RpcSetting) -> None:
        if setting:
            raise NotImplementedError("chain reads")

    def covers(self, network: str) -> bool:
        return False

    def landing(self, purchase: Purchase) -> Landing:
        return Landing("unknown")

    def close(self) -> None:
        pass
