"""A reviewer at a desk, in Chromium or in Firefox. Playwright cannot drive a stock Firefox, so Selenium does."""

import os
import shutil
import time
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from tests.system.commands import wait_for

ZONE = "America/Los_Angeles"


class Reviewer:
    """A subclass gives `load`, `run`, `type`, `click` and `resize`."""

    def arrive(self, address, name=None, token=None):
        self.load(address)
        self.run("window.errors = []; addEventListener('error', (event) => errors.push(event.message))")
        for prompt, answer in (("Your name", name), ("token", token)):
            if answer:
                self.sees("dialog[open] #prompt", prompt)
                self.type(f"{answer}\n")  # The field must have the focus, and Enter must confirm it.
        self.sees("#card > *, #findingList > *", "")
        return self

    def text_of(self, selector):
        return self.run(f"return document.querySelector({selector!r})?.textContent ?? null")

    def sees(self, selector, text):
        try:
            wait_for(lambda: (shown := self.text_of(selector)) is not None and text in shown, 30, 0.05)
        except AssertionError:
            raise AssertionError(f"{selector} has {self.text_of(selector)!r}, and not {text!r}.") from None

    @property
    def claim(self):
        return self.text_of(".line.first .text")

    @contextmanager
    def moving_on(self):
        """Wait, after the block, until the page shows a card anew."""
        self.run("document.querySelector('#card > *').classList.add('before')")
        yield
        wait_for(lambda: self.text_of(".before") is None, 30, 0.05)

    def find(self, query):
        self.type(f"/{query}\n")
        wait_for(lambda: self.text_of("#listTitle") == "Found on 1 card" and query in self.text_of("#card"), 30, 0.05)
        wait_for(lambda: self.run("return !document.querySelector('#card[aria-busy=true]')"), 30, 0.05)

    def open(self, view):
        with self.moving_on():
            self.click(f"[data-view={view}]")

    def read(self):
        time.sleep(0.55)  # A key that comes sooner counts as doubled.

    def ticked(self):
        return self.run("return [...document.querySelectorAll('.tick input')].map((box) => box.checked)")

    def texts(self, selector):
        return self.run(f"return [...document.querySelectorAll({selector!r})].map((node) => node.textContent)")

    def mark(self, key, notice):
        self.read()
        with self.moving_on():
            self.type(key)
        self.sees("#notice", notice)


class InChromium(Reviewer):
    def __init__(self, page):
        self.page, self.load, self.type, self.click = page, page.goto, page.keyboard.type, page.click

    def run(self, script):
        return self.page.evaluate(f"() => {{ {script} }}")

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})


class InFirefox(Reviewer):
    def __init__(self):
        options = webdriver.FirefoxOptions()
        options.binary_location, driver = (
            shutil.which("firefox-esr") or shutil.which("firefox"),
            shutil.which("geckodriver"),
        )
        assert driver, "Install geckodriver."
        options.add_argument("--headless")
        options.set_preference("network.dns.disabled", True)  # So it reaches nothing but loopback.
        options.set_preference("toolkit.telemetry.enabled", False)
        # With a driver's path, Selenium neither looks for one on the internet nor reports its use.
        self.driver = webdriver.Firefox(options, webdriver.FirefoxService(driver, env=os.environ | {"TZ": ZONE}))
        self.load, self.run = self.driver.get, self.driver.execute_script

    def type(self, text):
        ActionChains(self.driver).send_keys(text.replace("\n", Keys.ENTER)).perform()

    def resize(self, width, height):
        self.driver.set_window_size(width, height)
        self.driver.set_window_size(width, 2 * height - self.run("return innerHeight"))

    def click(self, selector):
        self.driver.find_element("css selector", selector).click()
