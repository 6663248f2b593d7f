"""The page that `coordctl timeline --html` writes, in a real browser. All traces are made up."""

import json
import subprocess

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys

from harness.processes import BIN
from harness.rl_traces import BACKWARD, BASE, FORWARD, MS, rl_spans, write_job, write_trace

SETTLE = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
LOCATE = """
const [name, time, down] = arguments;
const label = [...document.querySelectorAll("#labels .label")]
  .find((e) => e.firstChild.firstChild.data === name).getBoundingClientRect();
const bars = document.getElementById("bars").getBoundingClientRect();
const { start, end } = document.getElementById("range").dataset;
return [bars.x + ((time - start) / (end - start)) * bars.width, label.y + down].map(Math.round);
"""
PIXEL = """
const bars = document.getElementById("bars"), box = bars.getBoundingClientRect();
const copy = new OffscreenCanvas(1, 1).getContext("2d");
copy.drawImage(bars, Math.round(box.x - arguments[0]), Math.round(box.y - arguments[1]));
return [...copy.getImageData(0, 0, 1, 1).data];
"""
BLUE, RED, WHITE = [0x35, 0x72, 0xDD], [0xD2, 0x37, 0x2F], [255] * 3


class Page:
    def __init__(self, browser):
        self.browser, self.driver = browser, browser.driver

    def settle(self):
        self.driver.execute_async_script(SETTLE)

    def text(self, selector):
        return self.browser.find(selector).text

    def rows(self):
        self.settle()
        return self.browser.each("#labels .label", "e.firstChild.firstChild.data")

    def view(self):
        """The times at the chart's edges."""
        self.settle()
        return self.browser.each("#range", "[+e.dataset.start, +e.dataset.end]")[0]

    def locate(self, row, time, down=4):
        self.settle()
        return self.driver.execute_script(LOCATE, row, time, down)

    def at(self, *place):
        actions = ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(*self.locate(*place))
        actions.w3c_actions.key_action.pause()
        return actions

    def hover(self, *place):
        self.at(*place).perform()
        return self.text("#tooltip")

    def color(self, *place):
        return self.driver.execute_script(PIXEL, *self.locate(*place))[:3]

    def click(self, selector):
        self.browser.find(selector).click()

    def press(self, *keys):
        self.browser.press(*keys)


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of some traces. No test may cause a request or a console message."""
    path = tmp_path / "timeline.html"

    def show(*arguments):
        subprocess.run([BIN / "coordctl", "timeline", *arguments, "--html", path], check=True)
        browser.open(path)
        return Page(browser)

    yield show
    assert browser.console() == []
    assert {url for url in browser.requests() if url != "data:,"} == {path.as_uri()}


@pytest.fixture
def job(tmp_path):
    return write_job(tmp_path / "traces", hosts=3, ranks_per_host=4, straggler=6)


def test_it_answers_first_and_leads_to_the_straggler(show, job):
    (job / "cut.json.gz").write_bytes(b"\x1f\x8b\x08\0\0\0\0\0")
    page = show(job)
    assert page.text("#summary") == "verl · FSDP1 · 3 hosts · 12 ranks · 1.93 s"
    findings = page.text("#findings")
    assert "rank 6 on gpu2 held up generate_sequences in 2 of 2 runs, by 600 ms" in findings
    assert "the others waited 6.6 s" in findings and "skipped in 1 place" in findings
    assert "cut.json.gz" in page.text("#notes")
    generation = page.browser.each("#stages tbody tr:first-child td")
    assert generation[1:] == "41%|800 ms|2|12|125 ms|400 ms|rank 6 on gpu2|600 ms|6.6 s".split("|")
    assert "Idle\n38%: 730 ms" in page.browser.hover("#row-1")

    page.click("#open-hosts")
    page.click("#filters input")
    page.click("#findings button")
    assert page.rows() == ["gpu1", "gpu2", "rank 4", "rank 5", "rank 6", "rank 7", "gpu3"]
    assert page.text("#selection") == "generate_sequences · rank 6 on gpu2 · 400 ms"
    assert page.view() == [0, 800 * MS] and page.color("rank 6", 330 * MS) == BLUE


def test_hosts_open_into_ranks_and_micro_batches(show, job):
    page = show(job)
    page.click("#open-hosts")
    assert page.rows() == ["gpu1", "gpu2", "gpu3"]
    lanes = [page.color("gpu2", 330 * MS, down) for down in (5, 9, 13, 17)]
    assert lanes == [WHITE, WHITE, RED, WHITE]
    assert "rank 6 on gpu2" in page.hover("gpu2", 300 * MS, 13)

    page.click("#row-2")
    page.click("#row-3")
    assert page.rows()[2:6] == ["gpu3", "rank 8", "micro-batches", "rank 9"]
    assert "2 forwards, 2 backwards" in page.hover("rank 8", 700 * MS)
    assert page.hover("micro-batches", 870 * MS).startswith("Backward 2 of 2\nIn\nupdate_actor")
    assert page.hover("rank 8", 330 * MS) == ""

    page.click("#filters label:last-child input")
    assert page.color("rank 8", 700 * MS) == page.color("micro-batches", 870 * MS) == WHITE
    assert page.hover("rank 8", 700 * MS) == "" and page.color("rank 8", 50 * MS) == BLUE


def test_the_pointer_zooms_and_pans(show, job):
    page = show(job)
    near = {"abs": 5 * MS}
    page.at("rank 0", 1700 * MS).double_click().perform()
    assert page.view() == pytest.approx([1570 * MS, 1930 * MS])
    width = page.browser.find("#bars").size["width"]
    page.at("rank 0", 1700 * MS).click_and_hold().move_by_offset(width // 4, 0).release().perform()
    assert page.view() == pytest.approx([1480 * MS, 1840 * MS], **near)
    page.at("rank 0", 1570 * MS).key_down(Keys.SHIFT).click_and_hold().move_by_offset(
        width // 2, 0
    ).release().key_up(Keys.SHIFT).perform()
    assert page.view() == pytest.approx([1570 * MS, 1750 * MS], **near)

    x, y = page.locate("rank 0", 1630 * MS)
    wheel = {"type": "mouseWheel", "x": x, "y": y, "deltaX": 0, "deltaY": -120, "modifiers": 2}
    page.driver.execute_cdp_cmd("Input.dispatchMouseEvent", wheel)
    page.browser.wait(lambda: page.view() == pytest.approx([1590 * MS, 1710 * MS], **near))
    page.click("#overview")
    assert sum(page.view()) / 2 == pytest.approx(965 * MS, **near)


def test_the_keyboard_does_it_all(show, job):
    page = show(job)
    page.press("/", "6", Keys.ENTER)
    assert page.rows() == ["gpu2", "rank 6"]
    page.press(*[Keys.RIGHT] * 4)
    assert page.text("#tooltip").startswith("update_actor")
    page.press(Keys.ENTER, Keys.DOWN, Keys.RIGHT)
    assert page.text("#selection") == "Backward 1 of 2 · rank 6 on gpu2 · 90 ms"
    page.press("f")
    assert page.view() == pytest.approx([671 * MS, 779 * MS])
    page.press("w", "d")
    assert page.view() == pytest.approx([698 * MS, 770 * MS])
    page.press("0", Keys.HOME, Keys.LEFT, Keys.ESCAPE)
    assert page.view() == [0, 1930 * MS] and page.rows() == ["gpu2"]
    assert page.text("#selection") == ""


def test_times_are_exact_however_far_apart(show, tmp_path):
    write_trace(tmp_path / "t/0.json", [("update_actor", 1, 1001)], 0, base=0)
    write_trace(tmp_path / "t/1.json", [("update_actor", 123, 2**53 + 1)], 1)
    page = show(tmp_path / "t")
    page.press("/", "1", Keys.ENTER, Keys.RIGHT)
    tip = page.text("#tooltip")
    assert f"at {BASE + 123} ns" in tip and f"({2**53 + 1:,} ns)" in tip


def test_the_page_and_the_text_give_the_same_figures(show, tmp_path):
    def trace(name, rank, *spans):
        spans = [(name, start * MS, length * MS) for name, start, length in spans]
        return write_trace(tmp_path / f"t/{name}.json", spans, rank)

    def text(path):
        return subprocess.check_output([BIN / "coordctl", "timeline", path], text=True)

    # Nothing recorded 200 to 300 ms, and the job's time ends at 400 ms.
    trace("first", 0, ("gemm", 0, 10), ("update_actor", 100, 100))
    trace("second", 0, ("update_actor", 300, 100), ("gemm", 400, 50))
    trace("taskless", 1, ("forward-compute", 100, 20), ("backward-compute", 160, 40))
    workless = trace("workless", 2, ("gemm", 100, 50))
    lines = text(tmp_path / "t").splitlines()
    page = show(tmp_path / "t")
    assert "3 ranks, 200ms (" in lines[0] and page.text("#summary").endswith("3 ranks · 200 ms")
    shares = [["0%", "-"], ["50%", "40%"], ["-", "-"]]
    assert [line.split()[-2:] for line in lines[-3:]] == shares
    page.settle()
    cells = "[...e.querySelectorAll('i')].map((i) => i.textContent || '-')"
    assert page.browser.each("#labels [aria-level='2']", cells) == shares
    assert "Idle between stages: 25%" in page.text("#findings")

    assert "1 rank (" in text(workless) and show(workless).text("#summary") == "1 rank"
    assert page.text("main") == "No stage, step or pass is marked; --markers FILE adds names."


def test_it_says_where_micro_batches_cannot_be_told_apart(show, tmp_path):
    passes = [(FORWARD, 1, 9), (FORWARD, 11, 9), (BACKWARD, 21, 9), (BACKWARD, 31, 9)]
    spans = [
        (name, at * MS, length * MS) for name, at, length in [("update_actor", 0, 41), *passes]
    ]
    page = show(write_trace(tmp_path / "0.json", spans, 0))
    assert "cannot be told apart in update_actor" in page.text("#findings")
    assert "may be several" in page.hover("micro-batches", 25 * MS)


def test_numbered_steps_are_one_stage_with_one_straggler(show, tmp_path):
    for rank, lengths in enumerate([(100, 100), (300, 400), (100, 100)]):
        spans = [(f"ProfilerStep#{i}", i * 500 * MS, ms * MS) for i, ms in enumerate(lengths)]
        write_trace(tmp_path / f"t/{rank}.json", spans, rank)
    page = show(tmp_path / "t")
    page.click("#findings button")
    assert page.text("#selection") == "ProfilerStep#1 · rank 1 · 400 ms"
    assert "Straggler\nin 2 of 2 runs" in page.hover("rank 1", 700 * MS)


def test_markup_in_names_stays_text(show, tmp_path):
    markup = "</script><img src=x onerror=console.log(1)><!--data-->"
    table = {"framework": markup, "stages": [{"name": markup, "stage_type": markup}]}
    (tmp_path / "markers.json").write_text(json.dumps({"tables": [table]}))
    for rank in range(3):
        spans = [(markup, 0, (400 if rank == 0 else 100) * MS)]
        write_trace(tmp_path / f"t/<b>{rank}.json", spans, rank, markup)
    (tmp_path / "t/<img src=y>.json").write_text('{"traceEvents": [{"ph": "X", "name"')
    page = show(tmp_path / "t", "--markers", tmp_path / "markers.json")
    assert page.hover("rank 0", 200 * MS).startswith(markup) and page.rows()[0] == markup
    for part in "summary", "findings", "filters", "stages":
        assert markup in page.browser.each(f"#{part}")[0]
    assert "<img src=y>.json" in page.text("#notes")
    assert "<b>0.json" in page.browser.hover("#row-1")
    assert page.browser.each("img, b") == []


def test_it_follows_the_colour_scheme(show, tmp_path):
    page = show(write_trace(tmp_path / "0.json", rl_spans(), 0))
    dark = [{"name": "prefers-color-scheme", "value": "dark"}]
    try:
        page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": dark})
        page.browser.wait(lambda: page.color("rank 0", 330 * MS) == [0x18, 0x1C, 0x24])
        assert page.color("rank 0", 50 * MS) == [0x6E, 0xA0, 0xF7]
    finally:
        page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})


def test_of_1024_ranks_only_those_in_view_are_in_the_page(show, tmp_path):
    page = show(write_job(tmp_path / "t", 128, 8, straggler=1001, steps=1, micro_batches=1))
    assert page.rows()[:11] == [f"gpu{n}" for n in range(1, 12)]
    page.click("#open-batches")
    page.click("#findings button")
    assert "rank 1001" in page.rows() and len(page.rows()) < 50
    assert page.color("rank 1001", 330 * MS) == BLUE and page.color("rank 1002", 330 * MS) == WHITE
    page.press(Keys.END)
    assert page.rows()[-2:] == ["rank 1023", "micro-batches"]

    page.click("#orders [value=Idle]")
    page.press("/", "gpu126")
    assert page.rows()[-2:] == ["rank 1001", "micro-batches"]
