"""The console as its page's script sees it, and as a process."""

import html
import json
import re
import subprocess
from contextlib import contextmanager

import httpx

from guard402.facade.reloading import LiveGuard
from guard402.serving.console.server import open_console
from tests.cli.processes import COMMAND
from tests.shop import OTHER_PAYEE, URL, Shop, option


class Visitor(httpx.Client):
    """Sends what the console's own page sends."""

    def __init__(self, url):
        self.url = url
        self.origin, self.secret = url.split("/#secret=")
        headers = {"Guard402-Console": self.secret, "Origin": self.origin}
        super().__init__(base_url=self.origin, headers=headers, trust_env=False, timeout=60)

    def view(self, name, **query):
        return self.get(f"/views/{name}", params=query).raise_for_status().text

    def words(self, name, **query):
        """A view's text, without its markup."""
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.view(name, **query))).split())

    def figure(self, name, element, **query):
        return re.search(f'id="{element}"[^>]*>([^<]*)<', self.view(name, **query))[1]

    def buttons(self, name, action):
        found = re.findall(f'data-action="(/actions/{action}[?][^"]*)"', self.view(name))
        return [html.unescape(path) for path in found]


@contextmanager
def visit(guard):
    with open_console(LiveGuard(guard), 0) as console, Visitor(console.url) as visitor:
        yield visitor


@contextmanager
def console_process(*arguments):
    """Runs a command that serves the console. Gives the process and its ready line."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments), "--json"], text=True, **pipes
    ) as process:
        try:
            yield process, json.loads(process.stdout.readline())
        finally:
            process.terminate()


def hold_a_rise(guard, url=URL, agent=None, amount=50_000):
    """Pays one cent, and is then held at `amount`. Gives the shop."""
    return _hold(guard, url, agent, option(amount))


def hold_a_new_payee(guard, url=URL, payee=OTHER_PAYEE):
    return _hold(guard, url, None, option(payTo=payee))


def _hold(guard, url, agent, changed):
    shop, payer = Shop(), guard.agent(agent) if agent else guard
    shop.client(payer).get(url)
    shop.sell(changed)
    assert shop.refusal(payer, url).decision.verdict == "hold"
    return shop
