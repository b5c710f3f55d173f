"""What a rule looks at."""

from dataclasses import dataclass

from guard402.protocol.assets import Asset, AssetTable
from guard402.protocol.challenge import Challenge
from guard402.protocol.option import Option
from guard402.protocol.request import RequestFacts


@dataclass(frozen=True, slots=True)
class Subject:
    challenge: Challenge
    option: Option
    asset: Asset | None  # ours, if we know the option's token
    assets: AssetTable
    request: RequestFacts | None  # None for a saved capture whose request is unknown
