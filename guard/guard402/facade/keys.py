"""Where keys come from: the environment, an encrypted keystore, or a Solana CLI key file."""

import getpass
import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from guard402.facade.environment import read_variable
from guard402.io.input_files import read_settings
from guard402.io.private_files import create_private
from guard402.model.addresses import checksummed, is_evm_address
from guard402.model.encoding import load_json, text_at
from guard402.model.errors import InputError
from guard402.model.networks import EVM, SOLANA
from guard402.purchase.ports import Runtime, Wallet
from guard402.schemes.evm.wallet import EvmSigner
from guard402.schemes.solana.wallet import SolanaSigner


@dataclass(frozen=True, slots=True)
class KeySettings:
    keystore: Path | None
    solana_key_file: Path | None
    clear_memo: bool


@dataclass(slots=True)
class LockedSigner:
    """A wallet that is unlocked only when it has to sign.

    A command that may sign nothing uses it, so that it does not begin by asking for a passphrase.
    """

    family: str
    address: str
    settings: KeySettings

    @property
    def clear_memo(self) -> bool:
        return self.settings.clear_memo

    async def sign(self, payload: Any, runtime: Runtime) -> bytes:
        wallet: Wallet = await runtime.call(self._unlocked)
        return await wallet.sign(payload, runtime)

    def _unlocked(self) -> Wallet:
        open_already = _open_signers(self.settings).get(self.family)
        return open_already or {s.family: s for s in signers(self.settings)}[self.family]


def signers(settings: KeySettings) -> list[Wallet]:
    found = _open_signers(settings)
    if EVM not in found and settings.keystore:
        found[EVM] = _unlock(settings.keystore)
    return list(found.values())


def addresses(settings: KeySettings) -> dict[str, str]:
    found = {family: signer.address for family, signer in _open_signers(settings).items()}
    if EVM not in found and settings.keystore:
        found[EVM] = keystore_address(settings.keystore)
    return found


def _open_signers(settings: KeySettings) -> dict[str, Wallet]:
    """Returns the wallets that need no passphrase, by family of networks."""
    found = environment_signers(settings.clear_memo)
    if SOLANA not in found and (file := settings.solana_key_file):
        try:
            found[SOLANA] = SolanaSigner.from_file(file, clear_memo=settings.clear_memo)
        except InputError as error:
            raise InputError(error.code, f"{file}: {error.message}", error.fix) from None
    return found


def environment_signers(clear_memo: bool = False) -> dict[str, Wallet]:
    readers: dict[str, Callable[[str], Wallet]] = {
        "GUARD402_EVM_KEY": EvmSigner.from_key,
        "GUARD402_SOLANA_KEY": partial(SolanaSigner.from_key, clear_memo=clear_memo),
    }
    found = {}
    for variable, from_key in readers.items():
        if key := read_variable(variable):
            try:
                signer = from_key(key)
            except InputError as error:
                raise InputError(error.code, f"{variable}: {error.message}") from None
            found[signer.family] = signer
    return found


def evm_key(settings: KeySettings) -> bytes:
    """The key of the EVM address in `addresses`. A wallet cannot sign a transaction with it."""
    if key := read_variable("GUARD402_EVM_KEY"):
        return bytes.fromhex(key[-64:])
    assert settings.keystore
    return _decrypt(settings.keystore)


def keystore_address(path: Path) -> str:
    address = _stated_address(_read(path))
    # The format makes the address optional.
    return address or _unlock(path).address


def create_keystore(path: Path, key: str) -> None:
    EvmSigner.from_key(key)  # A bad key is refused before anyone types a passphrase.
    passphrase = _passphrase(f"New passphrase for {path}: ", confirm=True)
    if not passphrase:
        raise _no_passphrase()
    from eth_account import Account

    document = Account.encrypt(bytes.fromhex(key.strip()[-64:]), passphrase)
    create_private(path, json.dumps(document, indent=2) + "\n")


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _unlock(path: Path) -> EvmSigner:
    return EvmSigner.from_key(_decrypt(path))


def _decrypt(path: Path) -> bytes:
    document = _read(path)
    passphrase = _passphrase(f"Passphrase for {path}: ")  # Other tools allow an empty one.
    from eth_account import Account

    try:
        key = bytes(Account.decrypt(document, passphrase))
        signer = EvmSigner.from_key(key)
    except Exception as error:  # A damaged file fails in many ways, whose text may quote it.
        if "MAC mismatch" in str(error):
            wrong = InputError("bad_passphrase", f"{path}: The passphrase is wrong.")
            raise (wrong if passphrase else _no_passphrase()) from None
        raise _not_a_keystore(path) from None
    # The stated address is not covered by the passphrase, and it is the one that users fund.
    if _stated_address(document) not in (None, signer.address):
        message = f"{path}: The key is for {signer.address}, but the file states another address."
        raise InputError("bad_keystore", message, 'Correct its "address".')
    return key


def _read(path: Path) -> dict[str, Any]:
    text = read_settings(path, "keystore")
    try:
        document = load_json(text)
    except ValueError as error:
        raise _not_a_keystore(path, f" It is not valid JSON: {error}.") from None
    if not (isinstance(document, dict) and {"crypto", "Crypto"} & document.keys()):
        raise _not_a_keystore(path)
    return document


def _stated_address(document: dict[str, Any]) -> str | None:
    address = "0x" + text_at(document, "address").strip().lower().removeprefix("0x")
    return checksummed(address) if is_evm_address(address) else None


def _not_a_keystore(path: Path, detail: str = "") -> InputError:
    return InputError(
        "bad_keystore",
        f"{path}: This is not an encrypted keystore, or it is damaged.{detail}",
        "Keep the file, which may be the only copy of your key. Mend a copy, or use a backup.",
    )


def _passphrase(prompt: str, *, confirm: bool = False) -> str:
    """Returns "" if none is given."""
    if passphrase := os.environ.get("GUARD402_PASSPHRASE"):
        return passphrase
    try:
        passphrase = getpass.getpass(prompt) if at_terminal() else ""
        if passphrase and confirm and getpass.getpass("The same again: ") != passphrase:
            raise InputError("bad_passphrase", "The two passphrases differ. No key was saved.")
    except EOFError:
        return ""
    return passphrase


def _no_passphrase() -> InputError:
    return InputError(
        "no_passphrase",
        "The keystore needs a passphrase, and none was given.",
        "Set GUARD402_PASSPHRASE, or run this on a terminal and type it.",
    )
