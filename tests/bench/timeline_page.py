"""How long the timeline page takes to load, and to draw a frame, at 1,024 made-up ranks."""
import argparse
import statistics
import subprocess
import tempfile
import time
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=25)
    steps = parser.parse_args().steps
    with tempfile.TemporaryDirectory() as name:
        page = Path(name, "timeline.html")
        traces = write_job(Path(name, "traces"), 128, 8, 700, steps=steps, micro_batches=8)
        subprocess.run([BIN / "coordctl", "timeline", traces, "--html", page], check=True)
        browser = Browser()
        try:
            began = time.monotonic()
            browser.open(page)
            browser.find("#labels .label")
            seconds, megabytes = time.monotonic() - began, page.stat().st_size / 1e6
            print(f"{1024 * steps * 36:,} spans, {megabytes:.1f} MB, loaded in {seconds:.2f} s")
            for level in "hosts", "ranks", "batches":
                browser.find(f"#open-{level}").click()
                drawing, frames = zip(*browser.driver.execute_async_script(FRAMES))
                gaps = [later - earlier for earlier, later in zip(frames, frames[1:])]
                print(
                    f"{level:8} drawing: median {statistics.median(drawing):.1f} ms,"
                    f" 95% within {statistics.quantiles(drawing, n=20)[-1]:.1f} ms;"
                    f" between frames: median {statistics.median(gaps):.1f} ms"
                )
        finally:
            browser.driver.quit()


if __name__ == "__main__":
    main()
