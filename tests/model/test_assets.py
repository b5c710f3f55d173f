import json

import pytest

from guard402 import Asset, GuardError
from guard402.model.assets import AssetTable
from guard402.model.networks import canonical_network
from tests.shared import shared_file


def test_every_built_in_asset_would_pass_as_a_users_own():
    assets = list(AssetTable())
    assert [Asset(**asset.model_dump()).model_dump() for asset in assets] == [
        asset.model_dump() for asset in assets
    ]


def test_the_table_agrees_with_the_official_sdks():
    table = AssetTable()
    for row in json.loads(shared_file("data/assets.json").read_text("utf-8"))["assets"]:
        asset = table.find(row["network"], row["asset"])
        assert (asset.decimals, asset.testnet) == (row["decimals"], row["testnet"])
        assert asset.eip712_name == (row["eip712_name"] or "")
        assert asset.eip712_version == (row["eip712_version"] or "")
        assert all(canonical_network(slug) == row["network"] for slug in row["v1_slugs"])


def test_an_eip3009_asset_needs_its_domain():
    with pytest.raises(GuardError, match="eip712_name"):
        Asset(network="optimism", address="0x" + "1" * 40, symbol="X", decimals=6)
