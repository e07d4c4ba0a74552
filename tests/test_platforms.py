"""What differs between Linux and the two kinds of Mac."""

import re
import tomllib

from tests.harness.processes import ROOT

LAST_CRYPTOGRAPHY_FOR_INTEL_MACS = 48


def test_the_pinned_cryptography_has_a_wheel_for_intel_macs():
    major = re.search(r"^cryptography==(\d+)", (ROOT / "constraints.txt").read_text(), re.M)[1]
    assert int(major) <= LAST_CRYPTOGRAPHY_FOR_INTEL_MACS


def test_an_install_without_the_pins_gets_such_a_cryptography_too():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert any(re.match(f"cryptography.*<{LAST_CRYPTOGRAPHY_FOR_INTEL_MACS + 1};", line) for line in dependencies)


def test_the_manual_names_the_home_of_linux_only_beside_that_of_macos():
    for page in (ROOT / "docs").glob("*.md"):
        text = page.read_text()
        assert ".local/share" not in text or "Library/Application Support" in text, page.name
