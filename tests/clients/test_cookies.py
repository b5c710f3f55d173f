"""The cookies that a 402 sets, which the client itself never sees."""

import pytest

from tests.clients.buyers import buyer_fixture, content, each_buyer  # noqa: F401


def setting(shop, cookies):
    """Makes each 402 set `cookies()`."""
    ask = shop.ask

    def ask_with_cookies(request):
        response = ask(request)
        added = [(b"set-cookie", cookie.encode()) for cookie in cookies()]
        return type(response)(402, headers=[*response.headers.raw, *added])

    shop.ask = ask_with_cookies


def paid_cookies(shop):
    return [set(request.headers.get("cookie", "").split("; ")) for request in shop.paid_requests]


@each_buyer()
async def test_they_go_with_the_payment_and_into_the_jar(buyer, shop):
    setting(shop, lambda: ["quote=new; Path=/", "lane=3"])
    await buyer.get(headers={"cookie": "user=ann; quote=old"})
    assert paid_cookies(shop) == [{"user=ann", "quote=new", "lane=3"}]
    assert dict(buyer.client.cookies) == {"quote": "new", "lane": "3"}


@each_buyer(media=["streamed"])
async def test_only_those_for_this_url_go_with_the_payment(buyer, shop):
    cookies = [
        "a=1; Domain=shop.test",
        "b=1; Path=/other",
        "c=1; Domain=cdn.test",
        "d=1; Max-Age=0",
    ]
    setting(shop, lambda: cookies)
    await buyer.get()
    assert paid_cookies(shop) == [{"a=1"}]
    assert dict(buyer.client.cookies) == {"a": "1", "b": "1"}


@each_buyer()
async def test_the_paid_answers_own_cookie_wins(buyer, shop):
    setting(shop, lambda: ["quote=asked"])
    shop.answers = [content(set_cookie="quote=paid")]
    await buyer.get()
    assert dict(buyer.client.cookies) == {"quote": "paid"}


@each_buyer(media=["streamed", "loopback"])
@pytest.mark.parametrize(
    "failure", [content(status=502), lambda request: None], ids=["502", "lost"]
)
async def test_a_retry_resends_the_same_bytes_though_each_402_sets_a_new_one(buyer, shop, failure):
    numbers = iter(range(9))
    setting(shop, lambda: [f"quote={next(numbers)}"])
    shop.answers = [failure] * 3
    for _ in range(3):
        try:
            assert (await buyer.get()).status_code == 502
        except buyer.library.TransportError:
            continue
    assert (await buyer.get()).text == "content"
    assert paid_cookies(shop) == [{f"quote={number}"} for number in range(4)]
    assert len(set(shop.headers)) == 1


@each_buyer()
async def test_one_that_the_library_could_not_send_stops_no_purchase(buyer, shop):
    setting(shop, lambda: ["name=Zoë", "quote=1", "; ;=", ""])
    assert [(await buyer.get()).text for _ in range(2)] == ["content"] * 2
    assert all("quote=1" in cookies for cookies in paid_cookies(shop))
