"""Settings, arguments and files."""

import base64
import json
import time
from unittest.mock import patch

from cryptography import x509
from solders.keypair import Keypair

from guard402 import Guard, Policy, SecondOpinions, SolanaSigner, diff, precheck, preflight
from guard402.model import limits
from tests.limits.trial import ceiling, either, floor, taken
from tests.shop import challenge


def record(**step):
    steps = [{"id": "one", "amount": "1", "currency": "USD"} | step]
    return {"format": "guard402-run-record/1", "run_id": "job", "steps": steps}


@ceiling("MAX_DOLLARS")
def dollars(site, amount):
    return taken(lambda: Policy(per_day=amount), "$1,000,000,000")


@ceiling("MAX_PAYMENTS_PER_MINUTE")
def rate(site, count):
    return taken(lambda: Policy(payments_per_minute=count), "payments_per_minute")


@ceiling("LONGEST_VALIDITY_SECONDS")
def max_validity(site, seconds):
    return taken(lambda: Policy(max_validity=seconds), "86400")


@ceiling("LONGEST_SETTING_SECONDS")
def retry_window(site, seconds):
    config = site.file(f"retry_window = {seconds}")
    in_file = taken(lambda: Guard.from_config(config, signers=()), "retry_window")
    assert taken(lambda: site.guard(retry_window=seconds), "retry_window") == in_file
    return in_file


@ceiling("LONGEST_OPINION_WAIT_SECONDS")
def opinion_wait(site, seconds):
    return taken(lambda: SecondOpinions(wait_seconds=seconds), "600")


@ceiling("LONGEST_PAY_TIMEOUT_SECONDS")
def pay_timeout(site, seconds):
    url = site.stall.answer("/", 200, b"free content")
    with patch.dict("os.environ", GUARD402_EVM_KEY="42" * 32):
        return either(site.cli("pay", url, "--timeout", seconds), "free content", "a day at most")


@ceiling("LONGEST_PROBE_SECONDS")
def probe_timeout(site, seconds):
    return taken(lambda: preflight(site.stall.url, allow_private=True, timeout=seconds), "600")


@floor("SHORTEST_WATCH_SECONDS", step=0.01)
@ceiling("LONGEST_WATCH_SECONDS")
def interval(site, seconds):
    def pause(_):  # Ctrl-C, in the pause after the first probe
        if site.stall.requests:
            raise KeyboardInterrupt

    with patch("guard402.sellers.watch.time.sleep", pause):
        output = site.cli("watch", site.stall.url, "--allow-private", "--interval", seconds)
    assert site.stall.requests or "0.1 s to 30 days" in output
    return bool(site.stall.requests)


@ceiling("LABEL_CHARACTERS")
def label(site, size):
    guard = site.guard()
    in_record = taken(lambda: precheck(record(task_key="t" * size), guard), "200")
    assert taken(lambda: guard.run("r" * size), "200") == in_record
    return in_record


@ceiling("RECORD_TEXT_CHARACTERS")
def record_text(site, size):
    return taken(lambda: precheck(record(description="d" * size), site.guard()), "10000")


@ceiling("SETTINGS_FILE_BYTES")
def config_file(site, size):
    config = site.file("retry_window = 5 #", size)
    return taken(lambda: Guard.from_config(config, signers=()), "4 MiB")


@ceiling("SOLANA_KEY_FILE_BYTES")
def solana_key(site, size):
    file = site.file(Keypair().to_json().rjust(size))
    return taken(lambda: SolanaSigner.from_file(file), "Solana key")


@ceiling("SAVED_BYTES")
def saved_answer(site, size):
    file = site.file(json.dumps({"status": 402, "body": challenge()}), size)
    return taken(lambda: preflight(file), "64 MiB")


@ceiling("PAIR_BYTES")
def pair(site, size):
    text = json.dumps(challenge())
    return taken(lambda: diff(text, text.ljust(size - len(text))), "262,144 bytes")


@ceiling("PAIR_OPTIONS")
def pair_options(site, count):
    return taken(lambda: diff(challenge(), challenge(*[1] * count)), "2,000 options")


@ceiling("REFERENCE_CHARACTERS", step=4)
def payment_header(site, size):
    authorization = {"from": "0x" + "1" * 40, "to": "0x" + "2" * 40, "nonce": "0x" + "3" * 64}
    authorization |= {"value": "1", "validAfter": "0", "validBefore": "1800000000"}
    payment = {"accepted": challenge()["accepts"][0], "payload": {"authorization": authorization}}
    text = json.dumps({"x402Version": 2} | payment)
    file = site.file(base64.b64encode(text.ljust(size // 4 * 3).encode()).decode())
    return either(site.cli("status", "--file", file, "--json"), "no_rpc", "256 KiB")


@ceiling("DOCUMENT_BYTES", lowered=2 * limits.MIB, sparse=True)
def run_record(site, size):
    file = site.file(json.dumps(record()), size)
    return taken(lambda: precheck(file, site.guard()), "Over the limit of")


@ceiling("RUN_CA_SECONDS", step=3600)
def the_life_of_a_commands_ca(site, seconds):
    started, copy = int(time.time()), site.folder / "ca.pem"
    site.cli("run", "sh", "-c", f"cp $SSL_CERT_FILE {copy}")
    authority = x509.load_pem_x509_certificate(copy.read_bytes())
    return started + seconds <= authority.not_valid_after_utc.timestamp()
