"""Headless Chromium, for the tests of coord's pages."""

import json
import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1366,1100",
]


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(
            service=Service(shutil.which("chromedriver")), options=options
        )

    def open(self, path, fragment=""):
        self.driver.get("about:blank")
        self.requests()
        self.driver.get(path.as_uri() + fragment)

    def find(self, selector):
        """The first match, once there is one."""
        return self.wait(lambda: self.driver.find_element(By.CSS_SELECTOR, selector))

    def each(self, selector, expression="e.textContent"):
        """The value of a JavaScript expression for each matching element `e`."""
        return self.driver.execute_script(
            f"return [...document.querySelectorAll(arguments[0])].map((e) => {expression})",
            selector,
        )

    def wait(self, condition):
        return WebDriverWait(self.driver, 30, poll_frequency=0.02).until(lambda _: condition())

    def hover(self, selector):
        """Returns the tooltip's text."""
        actions = webdriver.ActionChains(self.driver, duration=0)
        actions.move_to_element(self.find(selector)).perform()
        return self.find("#tooltip").text

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def console(self):
        """What was logged since the last call, script errors and refused requests included."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def requests(self):
        """The addresses asked for since the last call."""
        log = self.driver.get_log("performance")
        events = (json.loads(entry["message"])["message"] for entry in log)
        return [
            event["params"]["request"]["url"]
            for event in events
            if event["method"] == "Network.requestWillBeSent"
        ]
