"""How long the timeline page takes to load, and to draw a frame, at 1,024 made-up ranks."""
import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

from harness.browser import Browser
from harness.processes import BIN
from harness.rl_traces import write_job

# Each frame zooms or pans, and scrolls. Our callback is queued after the page's, and so runs last.
FRAMES = """
const [done] = arguments, scroller = document.getElementById("scroller"), times = [];
const keys = [..."wwwwwwwwwwwwddddaaaassssssssssss".repeat(4)];
let began;
function next() {
  requestAnimationFrame(() => (began = performance.now()));
  scroller.scrollTop += 17;
  document.dispatchEvent(new KeyboardEvent("keydown", { key: keys.pop() }));
  requestAnimationFrame((frame) => {
    times.push([performance.now() - began, frame]);
    if (keys.length > 0) setTimeout(next);
    else done(times);
  });
}
next();
"""


def main_thread_seconds(browser):
    """CPU time for scripts, layout and painting. Other load on the host does not add to it."""
    metrics = browser.driver.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
    return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")


def measure(browser, page):
    browser.driver.execute_cdp_cmd("Performance.enable", {})
    browser.open(page)
    browser.find("#labels .label")
    print(f"loading: {main_thread_seconds(browser):.2f} s of CPU")
    for level in "hosts", "ranks", "batches":
        browser.find(f"#open-{level}").click()
        before = main_thread_seconds(browser)
        drawing, frames = zip(*browser.driver.execute_async_script(FRAMES))
        cpu = (main_thread_seconds(browser) - before) / len(frames)
        gaps = [later - earlier for earlier, later in zip(frames, frames[1:])]
        print(
            f"{level}: {cpu * 1000:.1f} ms of CPU a frame;"
            f" medians: {statistics.median(drawing):.1f} ms to draw,"
            f" {statistics.median(gaps):.1f} ms between frames"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=25)
    steps = parser.parse_args().steps
    with tempfile.TemporaryDirectory() as name:
        page = Path(name, "timeline.html")
        traces = write_job(Path(name, "traces"), 128, 8, 700, steps=steps, micro_batches=8)
        command = [BIN / "coordctl", "timeline", traces, "--html", page]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        print(f"{1024 * steps * 36:,} spans in {page.stat().st_size / 1e6:.1f} MB")
        browser = Browser()
        try:
            browser.driver.set_script_timeout(300)
            measure(browser, page)
        finally:
            browser.driver.quit()


if __name__ == "__main__":
    main()
