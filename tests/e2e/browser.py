"""Drives headless Chromium through its DevTools protocol, over a pipe."""

import base64
import json
import subprocess

# Chromium reads the protocol from descriptor 3, and writes it to 4.
LAUNCH = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
FLAGS = """--headless --remote-debugging-pipe --no-sandbox --disable-gpu --no-first-run
    --disable-dev-shm-usage --disable-background-networking --disable-component-update
    --disable-extensions --hide-scrollbars --no-proxy-server""".split()  # noqa: SIM905


class Browser:
    """One tab, in a browser that resolves no host name."""

    def __init__(self, program, profile):
        flags = [*FLAGS, f"--user-data-dir={profile}", "--host-resolver-rules=MAP * ~NOTFOUND"]
        command = ["sh", "-c", LAUNCH, "sh", program, *flags]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._unread, self._sent, self._session, self._events = b"", 0, {}, []
        target = self.send("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.send("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")

    def close(self):
        self._process.stdin.close()
        self._process.wait(timeout=60)
        self._process.stdout.close()

    def send(self, method, **params):
        self._sent += 1
        request = {"id": self._sent, "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != self._sent:
            pass
        assert "error" not in message, message
        return message["result"]

    def open(self, path, scheme="light", width=1280, scripts=True):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.send("Emulation.setEmulatedMedia", features=features)
        self.send("Emulation.setScriptExecutionDisabled", value=not scripts)
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **metrics)
        self._events.clear()
        self.send("Page.navigate", url=path.as_uri())
        while not self._events_named("Page.loadEventFired"):
            self._receive()

    def evaluate(self, expression):
        options = {"returnByValue": True, "awaitPromise": True, "userGesture": True}
        answer = self.send("Runtime.evaluate", expression=expression, **options)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression):
        """The value of `expression` for each `element` that matches."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{elements}.map((element) => {expression})")

    def texts(self, selector):
        return self.each(selector, "element.textContent")

    def act(self, selector, statements, text=None):
        """Runs `statements` on the first `element` that matches, and lets the page answer."""
        wanted = "true" if text is None else f"each.textContent === {json.dumps(text)}"
        return self.evaluate(f"""(async () => {{
            const all = [...document.querySelectorAll({json.dumps(selector)})];
            const element = all.find((each) => {wanted});
            {statements};
            await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        }})()""")

    def click(self, selector, text=None):
        self.act(selector, "element.click()", text)

    def enter(self, selector, value):
        events = "for (const name of ['input', 'change']) element.dispatchEvent(new Event(name))"
        self.act(selector, f"element.value = {json.dumps(value)}; {events}")

    def screenshot(self, path, top=0, height=None):
        size = self.send("Page.getLayoutMetrics")["cssContentSize"]
        clip = size | {"y": top, "height": height or size["height"] - top, "scale": 1}
        image = self.send("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(image["data"]))

    def complaints(self):
        """Exceptions, console messages and dialogs since the page was opened."""
        kinds = ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        return self._events_named(*kinds, "Page.javascriptDialogOpening")

    def requests(self):
        return [sent["request"]["url"] for sent in self._events_named("Network.requestWillBeSent")]

    def _events_named(self, *methods):
        return [event["params"] for event in self._events if event["method"] in methods]

    def _receive(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read1(1 << 20)
            assert more, "the browser has ended"
            self._unread += more
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self._events.append(message)
        return message
