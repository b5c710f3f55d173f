from typing import TYPE_CHECKING

import guard402
from guard402_cli.output import AsJson, ConfigFile, ExitCode, finish, show, show_json, show_table

if TYPE_CHECKING:
    from guard402 import Balance

_FAMILY_NAMES = {"eip155": "EVM", "solana": "Solana"}


def command(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Show the addresses that pay and, with an RPC, their balances."""
    from guard402.entry_points.commands import wallet_addresses

    addresses = wallet_addresses(config)
    if not addresses:
        fix = "Make one with `guard402 init`, or set GUARD402_EVM_KEY or GUARD402_SOLANA_KEY."
        raise guard402.InputError("no_wallet", "There is no wallet yet.", fix)
    with guard402.Guard.from_config(config, signers=()) as guard:
        balances = guard.balances(addresses.values())
    notes = [
        note
        for address in addresses.values()
        for note in _notes(address, [balance for balance in balances if balance.address == address])
    ]
    if as_json:
        rows = [balance.to_json() for balance in balances]
        show_json({"addresses": addresses, "balances": rows, "notes": notes})
    else:
        _show(addresses, balances, notes)
    finish(ExitCode.UNDETERMINED if any(b.error for b in balances) else ExitCode.GOOD)


def _show(addresses: dict[str, str], balances: list["Balance"], notes: list[str]) -> None:
    for family, address in addresses.items():
        show(f"{_FAMILY_NAMES.get(family, family):<8}{address}")
    if balances:
        show()
        show_table(("network", "token", "usd"), ((_network(b), b.symbol, b.usd) for b in balances))
    if notes:
        show("\n" + "\n".join(notes))


def _notes(address: str, balances: list["Balance"]) -> list[str]:
    if not balances:
        return [f'To see what {address} holds, set `rpc` in the config: a URL, or "public".']
    notes = [f"Could not read {_network(b)}: {b.error}." for b in balances if b.error]
    read = [balance for balance in balances if not balance.error]
    if read and not any(balance.amount for balance in read):
        networks = ", ".join(dict.fromkeys(map(_network, read)))
        notes.append(
            f"The wallet is empty on {networks}. "
            f"To fund it, send {read[0].symbol} on {_network(read[0])} to {address}."
        )
    return list(dict.fromkeys(notes))


def _network(balance: "Balance") -> str:
    from guard402_cli.wording import network_label

    return network_label(balance.network, balance.testnet)
