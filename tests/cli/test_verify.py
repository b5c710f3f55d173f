import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from Crypto.Signature import eddsa

from guard402.reports.report_keys import report_keys, sign_report, verify_report
from tests.shared import shared_file

REPORT = {"total": "0.03", "steps": 3, "share": 0.5, "note": "é"}
ALPHABET = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"


@pytest.fixture
def save(tmp_path):
    def write(document, name="report.json"):
        text = document if isinstance(document, str) else json.dumps(document)
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


def test_a_third_party_verifies_with_the_four_required_members(cli, save, monkeypatch, tmp_path):
    report = save(sign_report(REPORT))
    assert cli("verify", report).code == 0
    [key] = cli("verify", "--export-keys").json["keys"]
    assert set(key) == {"kid", "kty", "crv", "x", "alg", "use"}
    keys = [{"kty": "RSA"}, {name: key[name] for name in ("kid", "kty", "crv", "x")}]
    monkeypatch.setenv("GUARD402_HOME", str(tmp_path / "auditor"))
    assert cli("verify", report, "--json").json["reason"] == "unknown_key"
    assert cli("verify", report, "--keys", save({"keys": keys}, "keys.json")).code == 0
    assert not (tmp_path / "auditor").exists()


def test_another_ed25519_library_accepts_the_signature():
    signed, [key] = sign_report(REPORT), report_keys()["keys"]
    canonical = f'{{"kid":"{key["kid"]}","note":"é","share":0.5,"steps":3,"total":"0.03"}}'
    public = eddsa.import_public_key(base64.urlsafe_b64decode(key["x"] + "="))
    signature = base64.urlsafe_b64decode(signed["signature"] + "==")
    eddsa.new(public, "rfc8032").verify(canonical.encode(), signature)  # raises if not
    assert len(signed["signature"]) == 86


def test_a_key_that_the_file_carries_is_not_trusted(cli, save, monkeypatch, tmp_path):
    forged = save(sign_report(REPORT | report_keys()))
    monkeypatch.setenv("GUARD402_HOME", str(tmp_path / "auditor"))
    report_keys()
    assert cli("verify", forged).code == 1


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"total"', '"total": "9.99", "total"', "malformed"),
        ("0.5", "0.50000000000000000001", "malformed"),
        ("0.5", "NaN", "malformed"),
        ("0.5", "1e-99999999999999999999999", "malformed"),
        ("1e+20", "100000000000000000001", "malformed"),
        ('"0.03"', '"\\ud800"', "malformed"),
        ('"0.03"', "[" * 100_000, "malformed"),
        ('"signature"', '"sig"', "unsigned"),
        ('"steps": 3', '"steps": "3"', "bad_signature"),
        ("1e+20", "100000000000000000000", "valid"),
        ('{"total"', '\ufeff{\r\n "total"', "valid"),
    ],
    ids=range(11),
)
def test_only_the_signed_values_verify_however_they_are_spelt(cli, save, old, new, reason):
    text = json.dumps(sign_report(REPORT | {"large": 1e20}))
    assert old in text
    outcome = cli("verify", save(text.replace(old, new)), "--json")
    assert (outcome.code, outcome.json["reason"]) == (int(reason != "valid"), reason)


def test_the_spare_bits_of_a_signature_cannot_be_changed():
    signed = sign_report(REPORT)
    text = signed["signature"]
    twin = text[:-1] + ALPHABET[ALPHABET.index(text[-1]) + 1]
    assert verify_report(signed | {"signature": twin}).reason == "bad_signature"


def test_values_that_a_double_cannot_hold_are_signed_as_text(save):
    signed = sign_report({"amount": 2**53 + 1, "name": "\ud800"})
    assert signed["amount"] == "9007199254740993"
    assert verify_report(save(signed)).valid


def test_the_key_is_made_once_and_is_private(home):
    with ThreadPoolExecutor(8) as pool:
        assert len({signed["kid"] for signed in pool.map(sign_report, [REPORT] * 8)}) == 1
    assert (home / "report.key").stat().st_mode & 0o777 == 0o600


def test_a_damaged_key_is_reported_and_kept(cli, home):
    report_keys()
    (home / "report.key").write_text("abcd")
    assert cli("verify", "--export-keys", "--json").json["error"]["code"] == "bad_report_key"
    assert (home / "report.key").read_text() == "abcd"


@pytest.mark.parametrize("keys", ["", [], {"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "A"}]}])
def test_an_unusable_key_set_is_bad_input(cli, save, keys):
    outcome = cli("verify", save(sign_report(REPORT)), "--keys", save(keys, "keys.json"), "--json")
    assert (outcome.code, outcome.json["error"]["code"]) == (2, "bad_keys")


def test_real_402xagent_receipts_verify():
    key = {"kid": "402xagent-20261015-be7f1a32", "x": "Mg-pJzwWOqg5rsQwXjNa3b7VSvI9dkm_-Y0amZfkC34"}
    keys = {"keys": [key | {"kty": "OKP", "crv": "Ed25519"}]}
    folder = shared_file("data/402xagent-receipts")
    [whole], [unsigned] = folder.glob("*dryrun*"), folder.glob("*unsigned*")
    assert verify_report(whole, keys).valid
    assert verify_report(unsigned, keys).reason == "unsigned"
    for kind in ("paid", "free", "skip"):  # These three were stored without one signed member.
        [file] = folder.glob(f"*_{kind}_*")
        assert verify_report(file, keys).reason == "bad_signature"
        assert verify_report(json.loads(file.read_bytes()) | {"service": "402xAgent"}, keys).valid
