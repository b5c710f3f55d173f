"""A guard for a command that may well owe no fee, and so should not ask for a passphrase."""

from dataclasses import dataclass

from guard402.api import keys
from guard402.api.config import ConfigPath, load_config
from guard402.api.guard import Guard
from guard402.purchase.ports import Order, Runtime, Signature


@dataclass(slots=True)
class _SignerOnDemand:
    family: str
    address: str
    files: keys.KeyFiles

    async def sign(self, order: Order, runtime: Runtime) -> Signature:
        unlocked = await runtime.call(keys.signers, self.files)
        signature: Signature = await {s.family: s for s in unlocked}[self.family].sign(
            order, runtime
        )
        return signature


def fee_guard(config: ConfigPath) -> Guard:
    files = load_config(config).key_files
    signers = [_SignerOnDemand(*wallet, files) for wallet in keys.addresses(files).items()]
    return Guard.from_config(config, signers=signers)
