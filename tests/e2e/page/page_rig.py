"""Chromium, driven through Playwright, and a tab with the operator's page in it."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from support.product import PATIENCE, ROLES
from support.tools import node_environment, tool

POLICY = ROLES + """\
    approver: {routes: {allow: ["approvals:decide", "audit:read"]}}
    viewer:
      routes: {allow: ["status:read", "jobs:read_any", "sandboxes:read_any", "images:read_any"]}
    team:
      sandbox: {allow: true}
      tools: {allow: "*"}
      profiles: {allow: "*"}
      routes: {allow: ["principals:delegate"]}
      quota: {running: 4, queued: 100, per_minute: 600, sandboxes: 8}
  default_role: agent
profiles:
  default: {images: "*"}
  careful: {safety: {require_approval: true}}
bounds: {lease: 18s}
"""
MARKUP = '<b>bold</b><img src=x onerror="document.title=1"><script>document.title=2</script>'
WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 390, "height": 800}
# These are a phone's, and the least for tables without and with the menu beside them.
WIDTHS = [390, 921, 1181, 1280]

# Gives the controls and texts that stick out of their card's or the window's sides.
OUTSIDE = """[...document.querySelectorAll("a, button, input, select, td, dd")]
    .filter((each) => each.checkVisibility())
    .filter((each) => each.getBoundingClientRect().right
        > Math.min(innerWidth, each.closest(".card")?.getBoundingClientRect().right ?? Infinity)
        || each.getBoundingClientRect().left < 0)
    .map((each) => each.outerHTML)"""


def camel(name):
    return re.sub("_(.)", lambda match: match[1].upper(), name)


class Remote:
    """An object of Playwright's. Keyword arguments become its options."""

    def __init__(self, process, number=None, path=()):
        self.process, self.number, self.path = process, number, path

    def __getattr__(self, name):
        return Remote(self.process, self.number, (*self.path, camel(name)))

    def __call__(self, *arguments, **options):
        arguments += ({camel(key): value for key, value in options.items()},) if options else ()
        print(json.dumps({"target": self.number, "path": self.path, "args": arguments},
                         default=lambda remote: {"object": remote.number}),
              file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        assert "error" not in answer, answer["error"]
        return Remote(self.process, answer["object"]) if "object" in answer else answer["value"]


class Browser(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        environment = {**os.environ, **node_environment("playwright-core", "axe-core")}
        program = tool("chromium")
        self.tools = Remote(self.enter_context(subprocess.Popen(
            [shutil.which("node"), Path(__file__).with_name("driver.js")], env=environment,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)))
        chromium = self.tools.launch(executable_path=program, args=[
            "--no-sandbox", "--disable-gpu", "--disable-quic", "--no-proxy-server"])
        self.callback(chromium.close)
        # One page serves all of a module's tests, because a new one takes a second. The tests'
        # certificates are self-signed.
        self.page = chromium.new_page({"ignoreHTTPSErrors": True, "timezoneId": "Asia/Tokyo"})
        self.page.set_default_timeout(PATIENCE * 1000)
        self.take_faults = self.tools.watch(self.page)


class Tab:
    """Leaving it checks that the page had no error, and asked no other host for anything."""

    def __init__(self, browser, site):
        self.tools, self.page = browser.tools, browser.page
        self.url = f"{'https' if site.ca_file else 'http'}://{site.place('http')}/"
        self.take_faults = lambda: browser.take_faults(self.url[:-1])
        self.page.set_viewport_size(WIDE)
        self.page.emulate_media(color_scheme="light")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.evaluate("location.host && sessionStorage.clear()")
        self.page.goto("about:blank")
        self.page.unroute_all(behavior="ignoreErrors")
        assert self.take_faults() == []

    def sign_in(self, token, address=""):
        self.page.goto(f"{self.url}#/{address}")
        self.offer(token)
        self.see("Sign out")
        self.settle()
        return self

    def offer(self, token):
        self.page.fill("#token", token)
        self.page.keyboard.press("Enter")

    def go(self, address):
        """Returns once the view has loaded."""
        self.page.evaluate(f"""new Promise((resolve) => {{
            addEventListener("hashchange", () => resolve(), {{ once: true }});
            location.hash = {json.dumps("#/" + address)};
        }})""")
        self.settle()

    def settle(self):
        self.page.wait_for_selector(".loading", state="detached")

    def see(self, text, within="body"):
        self.page.locator(within, has_text=text).first().wait_for()

    def text(self, selector="main"):
        return self.page.locator(selector).first().text_content()

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def control(self, name, role="button"):
        return self.page.get_by_role(role, name=name).first()

    def press(self, name, role="button"):
        """Uses a control as someone with no mouse would."""
        self.control(name, role).press("Enter")

    def act(self, name, outcome):
        self.press(name)
        self.page.keyboard.press("Tab")
        self.page.keyboard.press("Enter")
        self.see(outcome, ".outcomes")

    def search(self, **fields):
        for name, value in fields.items():
            if name in ("status", "state"):
                self.page.select_option(f"#filter-{name}", value)
            else:
                self.page.fill(f"#filter-{name}", value)
        self.page.evaluate("""void (window.searched = new Promise((resolve) =>
            addEventListener("hashchange", () => resolve(), { once: true })))""")
        self.press("Search")
        self.page.evaluate("searched")
        self.settle()

    def await_refreshes(self, count, method):
        """The page refreshes when it comes into view, which saves waiting for its timer."""
        script = f"performance.getEntriesByName('{self.url}sandgate.v1.{method}').length"
        for _ in range(count):
            self.page.evaluate(f"""(async () => {{
                performance.clearResourceTimings();
                document.dispatchEvent(new Event("visibilitychange"));
                while ({script} === 0) await new Promise((resolve) => setTimeout(resolve, 20));
                await new Promise(requestAnimationFrame);
            }})()""")

    def check(self):
        """Checks what must hold for every view, whatever its users wrote."""
        assert self.page.locator("#root :is(b, img, script)").count() == 0
        assert self.page.title().endswith("Sandgate")
        for width in WIDTHS:
            self.page.set_viewport_size({**WIDE, "width": width})
            assert self.page.evaluate(OUTSIDE) == [], width
        assert self.tools.find_violations(self.page) == []
