"""What a rule looks at."""

from dataclasses import dataclass

from guard402.model.assets import Asset, AssetTable
from guard402.model.challenge import Challenge
from guard402.model.option import Option
from guard402.model.request import RequestFacts


@dataclass(frozen=True, slots=True)
class Subject:
    challenge: Challenge
    option: Option
    asset: Asset | None  # ours, if we know the option's token
    assets: AssetTable
    request: RequestFacts | None  # None for a saved capture whose request is unknown
