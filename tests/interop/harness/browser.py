"""Debian's Chromium, headless, which can resolve no host."""

import contextlib
import functools
import http.server
import importlib.util
import threading
from pathlib import Path

from playwright.sync_api import sync_playwright

LOOPBACK = "127.0.0.1"

# Netron's readers without its application, which would ask for updates and send statistics.
READ_IN_NETRON = """async (bytes) => {
    const [base, view] = await Promise.all([import('./base.js'), import('./view.js')]);
    const host = {require: (id) => import(`${id}.js`), asset: async (file) => (await fetch(file)).text()};
    const stream = new base.BinaryStream(new Uint8Array(bytes));
    const model = await new view.ModelFactoryService(host).open({...host, identifier: 'model.circle', stream});
    const names = (ports) => ports.flatMap((port) => port.value).filter(Boolean).map((value) => value.name);
    return model.modules.flatMap((graph) => graph.nodes).map((node) => ({
        type: node.type.name,
        // Netron appends a line of its own to keep names apart.
        tensors: [...names(node.inputs), ...names(node.outputs)].map((name) => name.split('\\n')[0]),
    }));
}"""


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        no_hosts = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}"
        yield playwright.chromium.launch(executable_path="/usr/bin/chromium", args=[no_hosts])


@contextlib.contextmanager
def opened(browser, path, **options):
    """A page from a file. Fails if it has asked for anything else, or has logged anything, such as a blocked load."""
    with browser.new_context(offline=True, **options) as context:
        page, events = context.new_page(), []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(path.as_uri())
        yield page
        assert events == [path.as_uri()]


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def netron(browser):
    """Gives a function that returns the nodes of a file as Netron reads them."""
    handler = functools.partial(QuietHandler, directory=Path(importlib.util.find_spec("netron").origin).parent)
    with http.server.ThreadingHTTPServer((LOOPBACK, 0), handler) as server, browser.new_page() as page:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            # Any document of that origin will do, as long as it is not the application.
            page.goto(f"http://{LOOPBACK}:{server.server_port}/base.js")
            yield lambda path: page.evaluate(READ_IN_NETRON, list(path.read_bytes()))
        finally:
            server.shutdown()
