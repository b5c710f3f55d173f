"""An https seller's certificate, from a CA that no client trusts until it is told to."""

import pytest
import trustme


@pytest.fixture(scope="session")
def seller_tls(tmp_path_factory):
    """The path of the CA's certificate, and the options that make uvicorn serve under it."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued = authority.issue_cert("127.0.0.1", "localhost")
    issued.private_key_and_cert_chain_pem.write_to_path(folder / "seller.pem")
    return str(folder / "ca.pem"), {"ssl_certfile": folder / "seller.pem"}
