"""Debian's Chromium, headless, inside a lab: it can reach nothing else, and ends with the lab."""

import json
import os
import shutil
import time
import unittest
from typing import Any

from fabriclab import Lab, LabError
from fabriclab.supervisor import DIRECTORY

ENTER, DOWN, ESCAPE = "\ue007", "\ue015", "\ue00c"

_DRIVER = "127.0.0.1:9515"
_ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
_CAPABILITIES = {
    "acceptInsecureCerts": True,  # the lab's authority is its own
    "unhandledPromptBehavior": "dismiss and notify",  # so an alert() fails the next step
    "goog:loggingPrefs": {"browser": "SEVERE"},
    "goog:chromeOptions": {"args": [
        "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
        "--no-proxy-server", "--window-size=1440,1000", f"--user-data-dir={DIRECTORY}/chromium"]},
}


def require_chromium() -> None:
    if shutil.which("chromium") and shutil.which("chromedriver"):
        return
    cause = "there is no Chromium; run `deploy/packages browser`"
    raise (LabError if os.environ.get("CI") == "true" else unittest.SkipTest)(cause)


class Browser:
    def __init__(self, lab: Lab) -> None:
        self._sandbox = lab.sandbox
        # Its clock is in a zone far from UTC, which the page must not show.
        lab.sandbox.spawn("chromedriver", None,
                          ["env", f"HOME={DIRECTORY}", "TZ=Asia/Kathmandu", "chromedriver",
                           f"--port={_DRIVER.partition(':')[2]}"], f"{DIRECTORY}/chromedriver.log")
        self._path = "/session"
        session = lab.wait_for("Chromium to start", lambda: self._call(
            "", {"capabilities": {"alwaysMatch": _CAPABILITIES}}), 90)
        self._path += f"/{session['sessionId']}"

    def open(self, url: str) -> None:
        self._call("/url", {"url": url})

    def run(self, script: str, *arguments: object) -> Any:
        return self._call("/execute/sync", {"script": script, "args": arguments})

    def texts(self, selector: str) -> list[str]:
        return list(self.run("return [...document.querySelectorAll(arguments[0])]"
                             ".map((it) => it.textContent)", selector))

    def text(self, selector: str = "body") -> str:
        return "\n".join(self.texts(selector))

    def click(self, selector: str) -> None:
        found = self._call("/element", {"using": "css selector", "value": selector})
        self._call(f"/element/{found[_ELEMENT]}/click", {})

    def press(self, keys: str) -> None:
        """Types into whatever has the focus."""
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self._call("/actions", {"actions": [{"type": "key", "id": "keys", "actions": strokes}]})

    def wait_for_text(self, selector: str, text: str, within_s: float = 30) -> str:
        deadline = time.monotonic() + within_s
        while text not in (found := self.text(selector)):
            if time.monotonic() > deadline:
                raise AssertionError(f"{selector} lacks {text!r}. The page says:\n{self.text()}")
            time.sleep(0.1)
        return found

    def errors(self) -> list[str]:
        """Exceptions and breaches of the page's policy, but not refused requests."""
        return [it["message"] for it in self._call("/se/log", {"type": "browser"})
                if it["source"] != "network"]

    def _call(self, path: str, body: object) -> Any:
        status, reply = self._sandbox.post(_DRIVER, self._path + path, json.dumps(body))
        value = json.loads(reply)["value"]
        if status != 200:
            raise LabError(f"Chromium refused {path}: {value['message']}")
        return value
