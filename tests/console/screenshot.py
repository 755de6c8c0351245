"""Retakes the README's picture: `python -m tests.console.screenshot`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.servers.wardcast import Wardcast
from tests.console.browsing import chromium, press, settle, visit

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "console.png"


def main():
    with (
        TemporaryDirectory() as folder,
        Wardcast(Path(folder), "demo", "--patients", 3).started() as demo,
        chromium() as browser,
    ):
        page = browser.new_page(
            viewport={"width": 1440, "height": 1000}, locale="en-US", timezone_id="America/New_York"
        )
        visit(page, demo, "orders", "demo-2")
        press(page, "Draft metformin")
        settle(page)
        page.mouse.move(0, 0)
        page.screenshot(path=PICTURE, animations="disabled")
    print(f"{PICTURE}: {PICTURE.stat().st_size // 1000} KB")


if __name__ == "__main__":
    main()
