"""A wrapped `requests.Session` keeps its own settings and habits."""

import io
import pickle
import shutil
import ssl
import threading
from array import array
from concurrent.futures import ThreadPoolExecutor
from http.server import ThreadingHTTPServer
from unittest import mock

import httpx
import pytest
import requests
import trustme
from requests.adapters import BaseAdapter, HTTPAdapter
from requests.auth import HTTPDigestAuth
from urllib3 import HTTPResponse, Retry, Timeout

from guard402 import PaymentRefused, payment_of
from tests.clients.buyers import content
from tests.clients.sessions import hang_up, web_fixture  # noqa: F401
from tests.clients.test_wrap import Paywall, serving
from tests.shop import challenge, encode, option


@pytest.fixture
def session(guard):
    with guard.wrap(requests.Session()) as session:
        session.trust_env = False
        yield session


class Recording(HTTPAdapter):
    def __init__(self):
        super().__init__()
        self.timeouts = []

    def send(self, request, **options):
        self.timeouts.append(options["timeout"])
        return super().send(request, **options)


@pytest.mark.parametrize(
    ("given", "paid"),
    [
        (None, None),
        (3, (3, 120)),
        ((3, 5), (3, 120)),
        ((3, None), (3, None)),
        (500, 500),
        (Timeout(connect=3, read=5), (3, 120)),
        (Timeout(total=4), (4, 120)),
    ],
)
def test_an_adapter_mounted_later_sends_with_the_raised_timeout(make_guard, web, given, paid):
    with make_guard(paid_timeout=120).wrap(requests.Session()) as session:
        session.mount(web.origin, adapter := Recording())
        assert session.get(web.url, timeout=given).text == "content"
        assert (adapter.timeouts, session.get_adapter(web.url) is adapter) == ([given, paid], True)


@pytest.mark.parametrize(
    "failure", [httpx.Response(503), lambda request: None], ids=["503", "lost"]
)
def test_urllib3s_retries_resend_the_same_payment_and_body(session, web, shop, failure):
    retry = Retry(2, status_forcelist=[503], allowed_methods=None)
    session.mount("http://", HTTPAdapter(max_retries=retry))
    shop.answers = [failure] * 2
    assert session.post(web.url, data=iter([b"one ", "two"])).text == "content"
    assert [request.content for request in shop.paid_requests] == [b"one two"] * 3
    assert len(set(shop.headers)) == 1


def test_a_refused_connection_after_a_retry_frees_nothing(session, guard):
    seen = []

    class Once(Paywall):
        def do_GET(self):
            if "PAYMENT-SIGNATURE" not in self.headers:
                return super().do_GET()
            seen.append(self.headers["PAYMENT-SIGNATURE"])
            return server.socket.close()

    session.mount("http://", HTTPAdapter(max_retries=1))
    with ThreadingHTTPServer(("127.0.0.1", 0), Once) as server:
        server.process_request = server.process_request_thread  # in turn, on the one thread
        threading.Thread(target=lambda: [server.handle_request() for _ in range(2)]).start()
        with pytest.raises(requests.ConnectionError, match="refused") as raised:
            session.get(f"http://127.0.0.1:{server.server_port}/data")
    assert (len(seen), guard.payments()[0].state) == (1, "exposed")
    assert "payment-signature" not in raised.value.request.headers


def test_one_connection_serves_every_call(session):
    ports = set()

    class KeptAlive(Paywall):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            ports.add(self.client_address[1])
            is_paid, body = "PAYMENT-SIGNATURE" in self.headers, self.path[1:].encode()
            self.send_response(402 if not is_paid else 500 if body == b"error" else 200)
            self.send_header("PAYMENT-REQUIRED", encode(challenge()))
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), KeptAlive) as server:
        threading.Thread(target=server.handle_request).start()
        for path in ("body", "", "error", "body"):
            url = f"http://127.0.0.1:{server.server_port}/{path}"
            assert session.get(url, timeout=20).text == path
        session.close()
    assert len(ports) == 1


def test_a_proxy_is_kept(session, guard):
    with serving() as proxy, serving() as origin:
        session.proxies = {"http": proxy}
        assert session.get(f"{origin}/data").text == f"{origin}/data"
    assert len(guard.payments()) == 1


def test_a_custom_ca_is_kept(session):
    authority, server = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(server)
    with serving(server) as origin, authority.cert_pem.tempfile() as path:
        assert session.get(f"{origin}/data", verify=path).text == "/data"
        with pytest.raises(requests.exceptions.SSLError):
            session.get(f"{origin}/data")


def test_a_paywall_behind_digest_auth_is_paid(session, web, shop):
    asks = httpx.Response(401, headers={"www-authenticate": 'Digest realm="r", nonce="n"'})
    web.pages["/data"] = lambda request: (
        shop(request) if "authorization" in request.headers else asks
    )
    assert session.get(web.url, auth=HTTPDigestAuth("ann", "pw")).text == "content"
    assert shop.paid_requests[0].headers["authorization"].startswith("Digest")


def test_hooks_see_one_answer_and_the_callers_own_request(session, web):
    seen = []
    session.hooks["response"] = lambda response, **options: seen.append(response.request)
    session.headers["X-Key"] = b"bytes"
    prepared = session.prepare_request(requests.Request("GET", web.url, auth=("ann", "pw")))
    assert session.send(prepared).ok
    assert seen == [prepared]
    assert "payment-signature" not in prepared.headers


def test_a_request_that_a_hook_makes_is_no_hop(session, web, shop, guard):
    web.pages["/file"], shop.answers = content(b"file"), [content(status=302, location="/file")]

    def buy_another(response, **options):
        assert not response.is_redirect or session.get(f"{web.origin}/other").text == "content"

    assert session.get(web.url, hooks={"response": buy_another}).text == "file"
    assert [payment.delivered for payment in guard.payments()] == [True, True]


def test_a_prepared_request_that_is_sent_again_is_a_new_call(session, web, shop):
    web.pages["/file"], shop.answers = content(b"file"), [content(status=302, location="/file")]
    prepared = session.prepare_request(requests.Request("GET", web.url))
    assert [session.send(each).text for each in (prepared, prepared.copy())] == ["file", "content"]


def copied(raw):
    raw.decode_content = True
    shutil.copyfileobj(raw, target := io.BytesIO())
    return target.getvalue()


def buffered(raw):
    raw.auto_close = False
    return b"".join(iter(io.BufferedReader(raw).read1, b""))


READERS = {
    "read": lambda response: response.raw.read(),
    "data": lambda response: response.raw.data,
    "copy": lambda response: copied(response.raw),
    "iterate": lambda response: b"".join(response.raw),
    "readlines": lambda response: b"".join(response.raw.readlines()),
    "buffered": lambda response: buffered(response.raw),
    "lines": lambda response: b"".join(line + b"\n" for line in response.iter_lines()),
    "pickle": lambda response: pickle.loads(pickle.dumps(response)).content,
}


@pytest.mark.parametrize("how", READERS)
def test_every_way_to_read_is_watched(session, web, shop, how):
    shop.answers = [content(b"a\n", hang_up), content(b"a\n", b"b\n")]
    broken = session.get(web.url, stream=True)
    with pytest.raises(Exception, match=r"IncompleteRead|prematurely"):
        READERS[how](broken)
    whole = session.get(web.url, stream=True)
    assert isinstance(whole.raw, HTTPResponse)
    assert READERS[how](whole) == b"a\nb\n"
    assert (payment_of(whole).delivered, len(shop.nonces)) == (True, 1)


@pytest.mark.parametrize("kept_in", ["raw", "_content"])
def test_an_adapter_that_answers_from_memory(session, shop, kept_in):
    class Mock(BaseAdapter):
        def send(self, request, **options):
            answer = shop(httpx.Request(request.method, request.url, headers=dict(request.headers)))
            response = requests.Response()
            response.status_code, response.request = answer.status_code, request
            response.headers.update(answer.headers)
            body = io.BytesIO(answer.content) if kept_in == "raw" else answer.content
            setattr(response, kept_in, body)
            return response

        def close(self):
            pass

    session.mount("https://", Mock())
    shop.answers = [httpx.Response(500, text="sorry")]
    answers = [session.get("https://shop.test/data") for _ in range(2)]
    assert [answer.text for answer in answers] == ["sorry", "content"]
    assert (payment_of(answers[1]).delivered, len(shop.nonces)) == (True, 1)


def test_instrumentation_that_comes_later_still_runs(session, web, monkeypatch):
    send, seen = requests.Session.send, []
    monkeypatch.setattr(
        requests.Session, "send", lambda *a, **k: seen.append(a[0]) or send(*a, **k)
    )
    assert (session.get(web.url).text, seen) == ("content", [session])


def test_a_mock_in_the_place_of_send_is_called(session):
    with mock.patch.object(requests.Session, "send") as send:
        assert session.get("https://shop.test/data") is send.return_value


def test_a_buffer_is_sent_as_its_bytes(session, web):
    session.post(web.url, data=array("B", b"\x01\x02\x03"))
    assert [request.content for request in web.requests] == [b"\x01\x02\x03"] * 2


def test_an_upload_that_failed_is_not_bought_in_part(session, guard):
    def body():
        yield b"half"
        raise OSError("the disk has gone")

    class Asking(Paywall):
        def do_PUT(self):
            list(iter(self.rfile.readline, b"half\r\n"))
            if self.rfile.readline() == b"0\r\n":
                self.rfile.readline()
                self.do_GET()

    session.mount("http://", HTTPAdapter(max_retries=1))
    with ThreadingHTTPServer(("127.0.0.1", 0), Asking) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with pytest.raises(requests.ConnectionError, match="the disk has gone"):
            session.put(f"http://127.0.0.1:{server.server_port}/data", data=body())
        server.shutdown()
    assert guard.payments() == []


def test_json_that_is_read_from_raw_is_delivered(session, web, shop):
    shop.answers = [content(b"[1]")]
    response = session.get(web.url, stream=True)
    assert (response.raw.json(), payment_of(response).delivered) == ([1], True)


def test_a_session_that_retries_when_a_hook_raises_pays_once(guard, web, shop):
    class Retrying(requests.Session):
        def send(self, request, **options):
            try:
                return super().send(request, **options)
            except LookupError:
                return super().send(request, **options)

    def check(response, **options):
        if "x-stale" in response.headers:
            raise LookupError

    shop.answers = [content(b"old", x_stale="1")]
    with guard.wrap(Retrying()) as session:
        assert session.get(web.url, hooks={"response": check}).text == "content"
    assert len(shop.nonces) == 1


def test_threads_that_share_a_session_each_keep_to_their_own_budget(session, web, shop, guard):
    def spend(name):
        guard.agent(name, per_day="0.02")
        with guard.scope(agent=name):
            agents = [payment_of(session.get(web.url)).agent for _ in range(2)]
            with pytest.raises(PaymentRefused, match="budget"):
                session.get(web.url)
        return agents

    shop.sell(option(10_000))
    names = ["ann", "bob", "cat", "dan"]
    with ThreadPoolExecutor(len(names)) as threads:
        assert list(threads.map(spend, names)) == [[name] * 2 for name in names]
    assert len(shop.nonces) == 8
