"""Probes and scans."""

import socket
from urllib.parse import urlsplit

from guard402 import check, scan
from guard402.model import limits
from tests.limits.trial import ceiling, deadline, either, padded, taken

LOCAL = {"allow_private": True, "store": False}


def reaches(url, reason, **options):
    result = check(url, **LOCAL | options)
    assert result.verdict == "pay" or result.reason_code == reason, result
    return result.verdict == "pay"


def by_name(site, addresses):
    site.resolve_with(lambda host: addresses)
    return site.stall.url.replace("127.0.0.1", "shop.test")


@deadline("PROBE_SECONDS")
def slow_seller(site, hangs):
    site.stall.sell("/")
    url = site.slow(hangs, site.stall.routes["/"])
    return reaches(url, "timeout", timeout=limits.PROBE_SECONDS)  # which is its default


@ceiling("PROBE_URL_CHARACTERS")
def long_url(site, size):
    return taken(lambda: reaches(f"{site.stall.url}/?".ljust(size, "a"), None), "8192")


@ceiling("REDIRECTS")
def redirects(site, count):
    for hop in range(count):
        site.stall.answer(f"/{hop}", 302, location=f"/{hop + 1}")
    return reaches(f"{site.stall.url}/0", "unreachable")


@ceiling("DNS_ANSWERS")
def dns_answers(site, count):
    addresses = [f"127.0.{number // 200}.{number % 200 + 1}" for number in range(count)]
    return reaches(by_name(site, addresses), "ssrf_blocked")  # The first is the stall's.


@ceiling("ADDRESSES_TRIED")
def dead_addresses(site, place):
    dead = [f"127.0.0.{number}" for number in range(2, place + 1)]
    for address in dead:  # Ours, and not listening.
        site.enter_context(socket.socket()).bind((address, urlsplit(site.stall.url).port))
    return reaches(by_name(site, [*dead, "127.0.0.1"]), "unreachable")


@ceiling("SCAN_ENTRIES", lowered=20)
def entries(site, count):
    urls = [f"{site.stall.url}/{number}" for number in range(count)]
    return taken(lambda: scan(urls, **LOCAL), "over 20 endpoints")


@ceiling("SCAN_FILE_BYTES", lowered=2 * limits.MIB, sparse=True)
def list_file(site, size):
    file = site.file(f"{site.stall.url}\n", size)
    return taken(lambda: scan(file, **LOCAL), "over the limit of")


@ceiling("SCAN_THREADS")
def threads(site, count):
    return taken(lambda: scan([site.stall.url], concurrency=count, **LOCAL), "1 to 256")


@ceiling("LISTING_PAGES", lowered=5)
def pages(site, count):
    def page(handler):
        item = f"{site.stall.url}/item{handler.path.partition('=')[2]}"
        return 200, {}, {"items": [item], "pagination": {"total": count}}

    report = scan(site.route(page), **LOCAL)
    return len(report.results) == count and "over 5 pages" not in str(report.to_json())


@ceiling("LISTING_PAGE_BYTES")
def page_size(site, size):
    url = site.route(padded({"items": [f"{site.stall.url}/item"]}, size))
    return taken(lambda: scan(url, **LOCAL), "32 MiB")


@deadline("LISTING_PAGE_SECONDS")
def slow_page(site, hangs):
    url = site.slow(hangs, (200, {}, {"items": ["not one url"]}))
    output = site.cli("scan", url, "--allow-private", "--timeout", 0.001, "--json")
    return either(output, "bad-entry", "cannot be fetched")
