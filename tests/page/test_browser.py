"""The profile's page in a real browser: `make test-browser`."""

import pytest
from browser import PROGRAM, Browser
from harness import COTENANT, MIB, OUT_OF_MEMORY, PROGRAMS, Workload
from profiles import HOSTILE, profile, render

pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(not PROGRAM, reason="needs Chromium, which `make test-browser` installs"),
]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture
def page(tmp_path):
    return tmp_path / "profile.html"


def shapes_show_in(browser, box):
    """Whether the chart's SVG paints anything there."""
    style = "document.querySelector('.gpu svg').style"
    browser.evaluate(f"{style}.opacity = 0")
    without = browser.screenshot(box)
    browser.evaluate(f"{style}.opacity = 1")
    return browser.screenshot(box) != without


@pytest.mark.parametrize(("width", "scheme"), [(1100, "light"), (340, "dark")])
def test_a_week_with_a_short_spike_and_no_javascript(browser, page, width, scheme):
    figures = {**profile(), "job": HOSTILE, "command": ["x" * 5000]}
    page.write_text(render(figures), encoding="utf-8")
    browser.open(page, width, scheme, scripts=False)
    assert browser.evaluate("document.documentElement.scrollWidth") == width
    red = browser.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) < 128) == (scheme == "dark")

    peak = browser.box(".peak")
    below_peak = {**peak, "y": peak["y"] + 30}
    assert shapes_show_in(browser, below_peak)
    assert not shapes_show_in(browser, {**below_peak, "x": peak["x"] + 30})


def test_the_page_of_a_run(browser, page, machine):
    name = "</title><img src=x onerror=alert(1)>"
    words = [HOSTILE, "\u202egpj.exe"]
    command = ["sh", "-c", 'exec "$0"', PROGRAMS / "workload", *words]
    options = ["--html", page, "--name", name, "--memory", "256M"]
    workload = Workload(
        machine.spawn(COTENANT, "profile", *options, "--", *command), machine.timeout
    )
    workload.ask("context", 0)
    workload.hold(96 * MIB)
    workload.ask("alloc", 300 * MIB, status=OUT_OF_MEMORY)
    workload.child.finish()

    browser.open(page)
    assert browser.text("h1") == name
    assert browser.evaluate("document.title") == f"Memory profile: {name}"
    assert HOSTILE.replace("'", "'\\''") in browser.text(".command")
    assert r"\u202Egpj.exe" in browser.text(".command")
    assert browser.evaluate("document.querySelectorAll('script, img').length") == 0
    requests = [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")]
    assert requests == [page.as_uri()]

    assert "A request for 300 MiB failed" in browser.text(".alert")
    assert browser.text(".limit") == "limit 256 MiB"
    peak = browser.box(".peak")
    assert shapes_show_in(browser, {**peak, "y": peak["y"] + 30})


def test_the_pointer_shows_a_sample(browser, page):
    page.write_text(render(profile()), encoding="utf-8")
    browser.open(page)
    peak = browser.box(".peak")
    browser.call("Input.dispatchMouseEvent", type="mouseMoved", x=peak["x"] + 3, y=peak["y"] + 30)
    assert browser.box(".tips :hover dl")["width"] > 0
    assert "Written\n12 GiB" in browser.text(".tips :hover dl")
