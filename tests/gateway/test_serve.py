"""`guard402 serve` as a real process."""

import json
import resource
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from guard402.facade.roster import revoke_token
from guard402.testing import SandboxSeller
from tests.gateway.rig import PATIENCE, code_of, read_answer, spend_until_refused
from tests.rig.waiting import wait_until


def is_closed(gateway):
    try:
        socket.create_connection(("127.0.0.1", gateway.port)).close()
    except ConnectionError:
        return True
    return False


def test_it_says_where_it_is_buys_over_https_and_follows_the_config(tls_site, serve, home, capfd):
    gateway = serve()
    assert list(gateway.ready) == ["gateway", "console", "ca"]
    assert gateway.url.startswith("http://127.0.0.1:")
    assert b"PRIVATE KEY" not in gateway.ca.read_bytes()
    client, url = gateway.client("proxy"), f"{tls_site.url}/paid"
    assert client.get(url).text == "paid"

    config = home / "config.toml"
    config.write_text(config.read_text() + '[policy]\nper_payment = "0.001"\n')
    assert code_of(client.get(url)) == (402, "price-cap")

    gateway.process.send_signal(signal.SIGINT)
    assert (gateway.process.wait(PATIENCE), gateway.process.stdout.read()) == (0, b"")
    said = capfd.readouterr().err
    assert gateway.token not in said and "Traceback" not in said


def test_sigterm_lets_a_paid_call_finish_and_takes_no_other(serve, plain_site):
    gateway = serve()
    url = plain_site.sell("/slow", lambda visit: plain_site.wait() or visit.answer(b"content"))
    idle, paying = gateway.connect(), gateway.ask(gateway.head(url))
    wait_until(lambda: plain_site.payments)
    gateway.process.terminate()
    assert idle.recv(1) == b""
    wait_until(lambda: is_closed(gateway))
    plain_site.released.set()
    assert read_answer(paying) == (200, b"content")
    assert gateway.process.wait(PATIENCE) == 0
    assert gateway.guard.payments()[0].delivered


def test_a_second_signal_cuts_the_call_off_and_its_retry_is_the_same_purchase(serve, plain_site):
    first = serve()
    url = plain_site.sell("/slow", lambda visit: plain_site.wait() or visit.answer(b"content"))
    first.ask(first.head(url))
    wait_until(lambda: plain_site.payments)
    first.process.terminate()
    wait_until(lambda: is_closed(first))
    first.process.terminate()
    assert first.process.wait(15) == 0
    plain_site.released.set()
    assert (serve().client(token=first.token).get(url).text, plain_site.charges) == ("content", 1)


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_two_gateways_share_one_postgresql_store(serve, plain_site):
    gateways, seller = [serve(), serve()], SandboxSeller()
    tokens = [gateways[0].add_agent(f"agent-{n}", per_day=f"0.0{n}") for n in range(1, 6)]
    clients = [gateway.client(token=token) for token in tokens for gateway in gateways]
    with seller.serve() as url, ThreadPoolExecutor(len(clients)) as threads:
        bought = list(threads.map(lambda client: spend_until_refused(client, url), clients))
    assert [sum(bought[at : at + 2]) for at in range(0, 10, 2)] == [1, 2, 3, 4, 5]
    assert seller.charged == Decimal("0.15")

    # What a killed gateway began, the other finishes.
    doomed, other = gateways
    url = plain_site.sell("/slow", lambda visit: plain_site.wait() or visit.answer(b"content"))
    doomed.ask(doomed.head(url))
    wait_until(lambda: plain_site.payments)
    doomed.kill()
    plain_site.released.set()
    client = other.client(token=doomed.token)
    assert (client.get(url).text, plain_site.charges) == ("content", 1)
    revoke_token(other.guard.agent("scout"))
    assert code_of(client.get(url)) == (401, "bad_token")


def test_it_takes_a_host_and_a_place_for_its_ca_and_raises_its_limit_on_files(
    serve, plain_site, tmp_path
):
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, usual[1]))
    try:
        gateway = serve("--host", "localhost", "--ca", tmp_path / "roots.pem")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)
    assert gateway.ca == tmp_path / "roots.pem"
    assert ssl.create_default_context(cafile=gateway.ca).get_ca_certs()
    held = [gateway.connect() for _ in range(500)]
    for connection in held:
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert {json.loads(read_answer(each)[1])["status"] for each in held} == {"ok"}


def test_private_addresses_are_refused_by_default(serve, plain_site):
    answer = serve(private=False).client().get(plain_site.url)
    assert code_of(answer) == (403, "ssrf_blocked")


def test_what_cannot_work_is_said_at_the_start(cli, plain_site, tmp_path, monkeypatch):
    monkeypatch.setenv("GUARD402_EVM_KEY", "42" * 32)
    taken = cli("serve", "--port", plain_site.port)
    assert (taken.code, "Address already in use" in taken.err) == (2, True)
    no_folder = cli("serve", "--port", 0, "--ca", tmp_path / "missing" / "ca.pem")
    assert (no_folder.code, "missing/ca.pem" in no_folder.err, no_folder.out) == (2, True, "")
