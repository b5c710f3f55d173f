"""What a strict TLS client makes of the gateway's certificates."""

import ssl
from contextlib import suppress

import certifi
import pytest
import trustme
from cryptography import x509

from guard402.serving.gateway.certificates import Authority

LONG_NAME = f"{'a' * 60}.{'b' * 60}.example.com"


def handshake(authority, host, folder):
    """Returns the client's end of a connection, made in memory under Python 3.13's rules."""
    authority.write_bundle(folder / "ca.pem", roots=[])
    context = ssl.create_default_context(cafile=folder / "ca.pem")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["h2", "http/1.1"])
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context.wrap_bio(down, up, server_hostname=host)
    server = authority.context_for(host).wrap_bio(up, down, server_side=True)
    for end in (client, server):
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    client.do_handshake()
    return client


@pytest.mark.parametrize(
    "host", ["API.example.com", LONG_NAME, "bücher.example", "10.0.0.1", "::1"]
)
def test_a_strict_client_accepts_any_host(host, tmp_path):
    assert handshake(Authority(None, 60), host, tmp_path).selected_alpn_protocol() == "http/1.1"


@pytest.mark.parametrize(
    ("permitted", "inside", "outside"),
    [
        (["api.example.com:8443/search"], ["api.example.com"], ["example.com", "10.0.0.1", "::1"]),
        (["api-*.example.com"], ["api-eu.example.com"], ["notexample.com"]),
        (["10.0.0.1:8443", "[::1]:8443"], ["10.0.0.1", "::1"], ["10.0.0.2", "example.com"]),
        (["example.com", "10.0.*"], ["example.com", "10.0.0.1"], []),
        (["*"], ["example.com", "10.0.0.1"], []),
        ([], [], ["example.com", "10.0.0.1"]),
    ],
)
def test_a_client_takes_its_word_only_for_the_permitted_hosts(permitted, inside, outside, tmp_path):
    authority = Authority(permitted, 60)
    for host in inside:
        assert handshake(authority, host, tmp_path).getpeercert()
    for host in outside:
        with pytest.raises(ssl.SSLCertVerificationError, match="subtree violation"):
            handshake(authority, host, tmp_path)


def test_it_expires(tmp_path):
    with pytest.raises(ssl.SSLCertVerificationError, match="expired"):
        handshake(Authority(None, -5), "example.com", tmp_path)


@pytest.mark.parametrize("text", ["", "*.example.com", "a b", "a..b", "a" * 64 + ".example"])
def test_text_that_is_no_host_gets_no_certificate(text):
    with pytest.raises(ValueError, match=r"host name|label"):
        Authority(None, 60).context_for(text)


@pytest.mark.slow
def test_only_the_latest_hosts_are_kept():
    authority = Authority(None, 60)
    first = authority.context_for("example.com")
    assert authority.context_for("EXAMPLE.com.") is first
    for number in range(256):
        authority.context_for(f"{number}.example.com")
    assert authority.context_for("example.com") is not first


def test_the_bundle_keeps_the_users_roots_and_holds_no_key(tmp_path, monkeypatch):
    theirs = trustme.CA()
    (tmp_path / "theirs.pem").write_bytes(theirs.private_key_pem.bytes() + theirs.cert_pem.bytes())
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "theirs.pem"))
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    Authority(None, 60).write_bundle(tmp_path / "ca.pem")
    bundle = (tmp_path / "ca.pem").read_bytes()
    assert b"KEY" not in bundle
    assert x509.load_pem_x509_certificates(bundle)[1:] == x509.load_pem_x509_certificates(
        theirs.cert_pem.bytes()
    )


def test_the_bundle_has_the_usual_roots_if_the_user_named_none(tmp_path, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    Authority(None, 60).write_bundle(tmp_path / "ca.pem")
    ours, usual = (
        set(ssl.create_default_context(cafile=file).get_ca_certs(binary_form=True))
        for file in (tmp_path / "ca.pem", certifi.where())
    )
    assert ours > usual
