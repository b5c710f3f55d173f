"""The gateway."""

import socket

from tests.gateway.rig import gateway_on_a_thread, read_answer
from tests.gateway.site import open_site
from tests.limits.trial import ceiling, deadline
from tests.rig.waiting import wait_until


def opened(site):
    """A gateway, and a seller."""
    gateway = site.enter_context(gateway_on_a_thread(site.guard(), allow_private=True))
    return gateway, site.enter_context(open_site())


def is_taken(connection, refusal):
    status, body = read_answer(connection)
    assert status in (200, refusal), (status, body)
    return status == 200


@ceiling("GATEWAY_CONNECTIONS", lowered=8)
def connections(site, count):
    gateway, seller = opened(site)
    *_, last = (gateway.connect() for _ in range(count))
    last.sendall(gateway.head(seller.url))
    return is_taken(last, 503)


@ceiling("GATEWAY_HEAD_BYTES")
def request_head(site, size):
    gateway, _ = opened(site)
    start = b"GET /health HTTP/1.1\r\nHost: localhost\r\nX-Pad: "
    counted = len(b"/health" + b"Host: localhost\r\n" + b"X-Pad: \r\n")
    return is_taken(gateway.ask(start + b"x" * (size - counted) + b"\r\n\r\n"), 431)


@ceiling("GATEWAY_PAID_UPLOAD_BYTES", lowered=200_000)
def upload(site, size):
    gateway, seller = opened(site)
    url = seller.sell("/", lambda visit: visit.answer(b"%d" % len(visit.body())))
    answer = gateway.client().post(url, content=iter([bytes(size)]))
    assert answer.text == str(size) or (answer.status_code, seller.payments) == (413, [])
    return answer.is_success


@deadline("GATEWAY_HEAD_SECONDS")
def slow_head(site, hangs):
    gateway, seller = opened(site)
    return is_taken(gateway.ask(gateway.head(seller.url)[: -2 if hangs else None]), 408)


@deadline("GATEWAY_IDLE_SECONDS")
def idle_agent(site, hangs):
    gateway, seller = opened(site)
    return bool(gateway.ask(b"" if hangs else gateway.head(seller.url)).recv(1))


@deadline("GATEWAY_CONNECT_SECONDS")
def slow_handshake(site, hangs):
    gateway, seller = opened(site)
    mute = site.enter_context(socket.create_server(("127.0.0.1", 0)))
    url = f"https://127.0.0.1:{mute.getsockname()[1]}" if hangs else seller.url
    return is_taken(gateway.ask(gateway.head(url)), 504)


@deadline("GATEWAY_SILENCE_SECONDS")
def silent_seller(site, hangs):
    gateway, seller = opened(site)
    url = seller.route("/", lambda visit: site.hang(hangs) or visit.answer())
    return is_taken(gateway.ask(gateway.head(url)), 504)


@deadline("GATEWAY_SILENCE_SECONDS")
def silent_upload(site, hangs):
    gateway, seller = opened(site)
    head = gateway.head(seller.url, "Content-Length: 2", method="POST")
    return is_taken(gateway.ask(head + (b"x" if hangs else b"xx")), 408)


@deadline("GATEWAY_NEXT_HOP_SECONDS")
def late_hop(site, hangs):
    gateway, seller = opened(site)
    client = gateway.client()
    client.get(seller.sell("/", lambda visit: visit.answer(b"", 302, [("Location", "/file")])))
    if hangs:
        gateway.payments_once_ended()
    return "guard402-payment" in client.get(f"{seller.url}/file").headers


@deadline("GATEWAY_STOP_SECONDS")
def call_at_a_stop(site, hangs):
    seller, guard = site.enter_context(open_site()), site.guard()
    with gateway_on_a_thread(guard, allow_private=True) as gateway:
        idle, paying = (site.enter_context(gateway.connect().dup()) for _ in range(2))

        def once_it_is_stopping(visit):
            idle.recv(1)
            site.hang(hangs)
            visit.answer(b"content")

        paying.sendall(gateway.head(seller.sell("/", once_it_is_stopping)))
        wait_until(lambda: seller.payments)
    return guard.payments()[0].delivered
