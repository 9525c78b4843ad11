"""Drives one headless Chromium, which has no network, through its DevTools pipe."""
import atexit
import base64
import json
import os
import select
import shutil
import subprocess
import tempfile
import unittest
from functools import cache
from pathlib import Path
from typing import Any

from selftests.lib.tracing import TIMEOUT_S, Json

FLAGS = ("--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic",
         "--disable-dev-shm-usage", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND")
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "ArrowLeft": 37,
             "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}


class Browser:
    def __init__(self, program: str) -> None:
        self.profile = tempfile.mkdtemp(prefix="hybridtrace-")
        as_root = os.geteuid() == 0
        # It reads commands from descriptor 3, and answers on 4.
        self.process = subprocess.Popen(
            [*(["unshare", "--net"] if as_root else []),
             "sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *FLAGS,
             *(["--no-sandbox"] if as_root else []), f"--user-data-dir={self.profile}"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | {"HOME": self.profile})
        self.unread = b""
        self.last_id = 0
        self.events: list[Json] = []
        self.page: Page | None = None

    def receive(self) -> Json:
        assert self.process.stdout
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], TIMEOUT_S)[0], "Chromium hangs"
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, f"Chromium ended with {self.process.wait()}"
            self.unread += more
        text, _, self.unread = self.unread.partition(b"\0")
        message: Json = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method: str, session: str | None = None, **parameters: object) -> Json:
        assert self.process.stdin
        self.last_id += 1
        command = {"id": self.last_id, "method": method, "params": parameters}
        self.process.stdin.write(
            json.dumps(command | ({"sessionId": session} if session else {})).encode() + b"\0")
        self.process.stdin.flush()
        while (answer := self.receive()).get("id") != self.last_id:
            pass
        assert "error" not in answer, f"{method}: {answer['error']}"
        result: Json = answer["result"]
        return result

    def open(self, path: Path, *, is_dark: bool = False, width: int = 1366,
             height: int = 768) -> "Page":
        """Loads a file in the one tab, in place of the last."""
        self.page = self.page or Page(self)
        self.page.load(path, is_dark, width, height)
        return self.page

    def close(self) -> None:
        """It ends when its pipe does."""
        try:
            self.process.communicate(timeout=30)
        except subprocess.TimeoutExpired:
            self.process.kill()
        shutil.rmtree(self.profile, ignore_errors=True)


class Page:
    """Clicks and keys are the browser's own input events, as a user's are."""

    def __init__(self, owner: Browser) -> None:
        self.owner = owner
        self.url = ""
        target = owner.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = owner.call("Target.attachToTarget", targetId=target,
                                  flatten=True)["sessionId"]
        for domain in "Page", "Runtime", "Log", "Network":
            self.call(f"{domain}.enable")
        self.call("Page.setLifecycleEventsEnabled", enabled=True)
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def call(self, method: str, **parameters: object) -> Json:
        return self.owner.call(method, self.session, **parameters)

    def load(self, path: Path, is_dark: bool, width: int, height: int) -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[
            {"name": "prefers-color-scheme", "value": "dark" if is_dark else "light"}])
        self.url = path.resolve().as_uri()
        self.owner.events.clear()
        loader = self.call("Page.navigate", url=self.url)["loaderId"]
        while not any(event["params"].get("name") == "load"
                      and event["params"].get("loaderId") == loader for event in self.owner.events):
            self.owner.receive()
        self.wait_for_paint()

    def evaluate(self, expression: str) -> Any:
        """The value of JavaScript, once it is no promise."""
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                           awaitPromise=True)
        assert "exceptionDetails" not in result, f"{expression}: {result['result']}"
        return result["result"].get("value")

    def wait_for_paint(self) -> None:
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    @property
    def problems(self) -> list[Json]:
        """Since it was opened: errors, violations of its policy, dialogs, and other requests."""
        self.wait_for_paint()
        return [event for event in self.owner.events
                if event["method"] in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled",
                                       "Log.entryAdded", "Page.javascriptDialogOpening")
                or event["method"] == "Network.requestWillBeSent"
                and event["params"]["request"]["url"] != self.url]

    @staticmethod
    def all(selector: str, holding: str = "") -> str:
        """JavaScript for an array of the elements that match, and have that in their text."""
        return (f"[...document.querySelectorAll({json.dumps(selector)})]"
                f".filter(node => node.textContent.includes({json.dumps(holding)}))")

    def texts(self, selector: str) -> list[str]:
        found: list[str] = self.evaluate(f"{self.all(selector)}.map(node => node.textContent)")
        return found

    def text(self, selector: str) -> str:
        found = self.texts(selector)
        assert found, f"nothing matches {selector}"
        return found[0]

    def box(self, selector: str, holding: str = "", index: int = 0) -> dict[str, float]:
        """Scrolls to an element, and gives its x, y, width and height."""
        found: dict[str, float] = self.evaluate(
            f"(node => (node.scrollIntoView({{block: 'center'}}), node.getBoundingClientRect()"
            f".toJSON()))({self.all(selector, holding)}.at({index}))")
        return found

    def click(self, selector: str, holding: str = "", index: int = 0) -> None:
        box = self.box(selector, holding, index)
        self.wait_for_paint()
        for kind in "mousePressed", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1,
                      x=box["x"] + box["width"] / 2, y=box["y"] + box["height"] / 2)

    def press(self, *keys: str) -> None:
        for key in keys:
            for kind in "keyDown", "keyUp":
                self.call("Input.dispatchKeyEvent", type=kind, key=key,
                          windowsVirtualKeyCode=KEY_CODES[key], text="\r" * (key == "Enter"))

    def type(self, text: str) -> None:
        self.call("Input.insertText", text=text)

    def screenshot(self, path: Path, *, is_whole: bool = False) -> None:
        """Of the window, or of the whole page."""
        self.wait_for_paint()
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        whole = {"clip": size | {"scale": 1}, "captureBeyondViewport": True} if is_whole else {}
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot", **whole)["data"]))


@cache
def browser() -> Browser:
    """Starts it at the first call. CHROMIUM names another program than the one on PATH."""
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if not program:
        raise unittest.SkipTest("Chromium is missing: selftests/install-packages browser")
    started = Browser(program)
    atexit.register(started.close)
    return started
