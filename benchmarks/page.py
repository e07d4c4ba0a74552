"""The web page's size, and how long an update keeps it from answering its user."""

from itertools import pairwise
from statistics import median

from playwright.async_api import expect

from benchmarks.lab import Result
from tests.harness.browser import WIDE, figure, region, running_chromium
from tests.harness.browser_programs import NO_CHROMIUM, chromium_program
from tests.harness.web_server import web_process
from web.page import page

POSITIONS = 2000

PARTS = ("to take the event", "until the frame", "of scripts in it", "of layout and paint")

# One listener comes before the page's own and one after it, and so do their calls in the next frame. A message that is
# posted in a frame arrives after that frame's layout and paint.
TIME_UPDATES = """
window.updates = [];
window.EventSource = class extends EventSource {
  constructor(address) {
    super(address);
    const marksOf = new WeakMap();
    this.addEventListener("overview", (event) => {
      const marks = [event.timeStamp];
      marksOf.set(event, marks);
      requestAnimationFrame(() => marks.push(performance.now()));
    });
    queueMicrotask(() => this.addEventListener("overview", (event) => {
      const marks = marksOf.get(event);
      marks.push(performance.now());
      const channel = new MessageChannel();
      channel.port1.onmessage = () => updates.push([...marks, performance.now()]);
      requestAnimationFrame(() => {
        marks.push(performance.now());
        channel.port2.postMessage(null);
      });
    }));
  }
};
"""


async def web_page(lab, quick):
    in_browser, in_chat = (len(page(place).html.encode()) / 1000 for place in ("browser", "chat"))
    yield Result(
        "The web page's size, uncompressed",
        "under 150 KB",
        f"{in_browser:.0f} KB; {in_chat:.0f} KB in a chat",
        max(in_browser, in_chat) < 150,
    )
    measure = f"An update of the page, with {POSITIONS:,} positions"
    target = "blocks it for under 100 ms"
    if not chromium_program():
        yield Result(measure, target, f"not measured: {NO_CHROMIUM}")
        return
    first, *updates = await update_times(lab, 3 if quick else 100)
    later = [sum(parts) for parts in updates]
    yield Result(
        measure,
        target,
        f"{median(later):.0f} ms, at worst {max(later):.0f} ms of {len(later)}; the first drawing {sum(first):.0f} ms",
        max(later) < 100,
    )
    slowest = zip(max(updates, key=sum), PARTS, strict=True)
    yield Result("The slowest of those", "", "; ".join(f"{time:.0f} ms {part}" for time, part in slowest))


async def update_times(lab, trades):
    """The milliseconds of each of `PARTS`, from the arrival of each event to the end of the frame that shows it."""
    lab.variables["TRADING_TOKEN"] = f"page-{POSITIONS}"
    await lab.worker_process()
    async with (
        lab.agent_process() as agent,
        web_process(lab.folder, lab.environ()) as (_, link),
        running_chromium() as browser,
    ):
        tab = await browser.new_page(viewport=WIDE)
        await tab.add_init_script(TIME_UPDATES)
        await tab.goto(link)
        await expect(region(tab, "Positions")).to_contain_text("Rows 1 to ")
        for _ in range(trades):
            await agent.trade("buy", 1, "S0")
            cash = (await agent.status())["account"]["balance"]
            await expect(figure(tab, "Cash")).to_contain_text(f"${cash:,.2f}")
        return [[end - start for start, end in pairwise(marks)] for marks in await tab.evaluate("updates")]
