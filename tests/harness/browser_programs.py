"""Where the browser tests find Chromium and their npm packages. As a program, it prints what is missing."""

import os
import shutil
from pathlib import Path

NODE_MODULES = Path(__file__).parents[2] / "web" / "node_modules"
NO_CHROMIUM = "Chromium is not on PATH. Install it, or set CHROMIUM to its path."
NO_PACKAGES = "web/node_modules is missing. Install Node and npm, and run scripts/setup dev."


def chromium_program():
    """None if there is none. A CHROMIUM that names no program is an error."""
    named = os.environ.get("CHROMIUM")
    if not named:
        return shutil.which("chromium") or shutil.which("chromium-browser")
    if not shutil.which(named):
        raise RuntimeError(f"CHROMIUM is {named}, which is not a program.")
    return shutil.which(named)


if __name__ == "__main__":
    if not chromium_program():
        print(NO_CHROMIUM)
    if not NODE_MODULES.exists():
        print(NO_PACKAGES)
