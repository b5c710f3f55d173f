"""The gateway's own certificate authority, which lets it read the https that it may pay for."""

import ipaddress
import os
import re
import secrets
import ssl
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path

import certifi
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_CACHED_HOSTS = 256
_CLOCK_SKEW = timedelta(hours=1)
_PEM = serialization.Encoding.PEM
_CERTIFICATE = re.compile(rb"(?s)-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----.*?-----END \1-----")
_EVERY_ADDRESS = [x509.IPAddress(ipaddress.ip_network(every)) for every in ("0.0.0.0/0", "::/0")]


class Authority:
    """A CA that exists only in this process: its key is never written anywhere.

    Args:
        permitted_hosts: The only hosts that clients should accept its word for, or None for all.
            Each is a name, an address or a pattern of `allow_hosts`. X.509 cannot say less than
            "this name and all under it", so "*.example.com/search" permits all of example.com.
        lifetime_seconds: How long it, and every certificate that it signs, is valid.
    """

    def __init__(self, permitted_hosts: Sequence[str] | None, lifetime_seconds: float) -> None:
        self.permitted_hosts, now = permitted_hosts, datetime.now(UTC)
        self._start, self._end = now - _CLOCK_SKEW, now + timedelta(seconds=lifetime_seconds)
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._host_key = ec.generate_private_key(ec.SECP256R1())
        # Verifiers find an issuer by its name, and one bundle may hold the CAs of two gateways.
        self._name = _named(f"guard402 CA {secrets.token_hex(8)}")
        draft = self._draft(self._name, self._key, is_ca=True)
        if constraints := _name_constraints(permitted_hosts):
            draft = draft.add_extension(constraints, critical=True)
        self._certificate = draft.sign(self._key, hashes.SHA256())
        self._contexts = lru_cache(_CACHED_HOSTS)(self._new_context)

    def context_for(self, host: str) -> ssl.SSLContext:
        """Returns a server context for a name or an address. Raises ValueError for other text."""
        return self._contexts(host.strip("[]").rstrip(".").lower())

    def write_bundle(self, path: Path, roots: Sequence[Path] | None = None) -> None:
        """Writes this CA and then the certificates in `roots`, by default `trusted_roots()`.

        Most clients take a bundle in place of their own roots, which tunnelled hosts still need.
        """
        files = trusted_roots() if roots is None else roots
        found = (match[0] for file in files for match in _CERTIFICATE.finditer(file.read_bytes()))
        ours = self._certificate.public_bytes(_PEM).strip()
        path.write_bytes(b"\n".join([ours, *dict.fromkeys(found), b""]))

    def _new_context(self, host: str) -> ssl.SSLContext:
        # The host is only an alternative name, since a common name ends at 64 characters.
        certificate = (
            self._draft(_named("guard402 gateway"), self._host_key, is_ca=False)
            .add_extension(x509.SubjectAlternativeName([_alternative_name(host)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        # `ssl` loads a key only from a file, so the host's key goes through one encrypted.
        password = secrets.token_hex(32).encode()
        encryption = serialization.BestAvailableEncryption(password)
        key = self._host_key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, encryption)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(key + certificate.public_bytes(_PEM))
            context.load_cert_chain(file.name, password=password)
        return context

    def _draft(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *, is_ca: bool
    ) -> x509.CertificateBuilder:
        """A certificate with the extensions that RFC 5280 requires, as strict verifiers do."""
        usage = x509.KeyUsage(
            digital_signature=True,
            key_cert_sign=is_ca,
            crl_sign=is_ca,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(self._start)
            .not_valid_after(self._end)
            .add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(issuer, critical=False)
        )


def trusted_roots() -> list[Path]:
    """The files of roots in SSL_CERT_FILE and SSL_CERT_DIR, or else the system's and certifi's."""
    files = [Path(os.environ.get("SSL_CERT_FILE", ""))]
    for folder in filter(None, os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)):
        files += sorted(Path(folder).glob("*"))
    usual = [Path(ssl.get_default_verify_paths().openssl_cafile), Path(certifi.where())]
    return list(filter(is_readable, files)) or list(filter(is_readable, usual))


def is_readable(file: Path) -> bool:
    return os.access(file, os.R_OK) and file.is_file()


def _named(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        name = host.encode("idna").decode()
    if not re.fullmatch(r"[\w.-]{1,253}", name):
        raise ValueError("A certificate needs a host name or an address.")
    return x509.DNSName(name)


def _name_constraints(patterns: Sequence[str] | None) -> x509.NameConstraints | None:
    if patterns is None:
        return None
    subtrees = [_subtree(pattern) for pattern in patterns]
    permitted = [subtree for subtree in dict.fromkeys(subtrees) if subtree is not None]
    if None in subtrees:
        return None
    # A kind of name that a constraint does not mention is not constrained at all.
    if not any(isinstance(subtree, x509.DNSName) for subtree in permitted):
        permitted.append(x509.DNSName("invalid"))
    has_address = any(isinstance(subtree, x509.IPAddress) for subtree in permitted)
    return x509.NameConstraints(permitted, None if has_address else _EVERY_ADDRESS)


def _subtree(pattern: str) -> x509.GeneralName | None:
    """The narrowest subtree that holds every host of the pattern, or None if there is none."""
    host = pattern.partition("/")[0].lower()
    if host.count(":") == 1 or "]:" in host:
        host = host.rpartition(":")[0]
    try:
        return x509.IPAddress(ipaddress.ip_network(host.strip("[]")))
    except ValueError:
        domain = re.sub(r"^.*\*[^.]*\.?", "", host.rstrip("."))
    if not domain or domain.rpartition(".")[2].isdigit():  # as from "*", "10.*" or "10.*.0.1"
        return None
    return x509.DNSName(domain.encode("idna").decode())
