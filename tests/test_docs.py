"""The manual says what the product does: its commands run, and its tables and links are true."""

import asyncio
import json
import os
import re
import shlex
import signal
import sys
import tomllib
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE, STDOUT

import click
import pytest

from backends.registry import BROKERS
from foliocast import __version__
from foliocast.cli import cli
from foliocast.settings import read_settings
from runtime.variables import Variables
from tests.harness.agent import stdio_agent
from tests.harness.processes import FOLIOCAST, ROOT, free_port, run

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "client" / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
]
BLOCK = re.compile(r"(<!-- not run: .*? -->\n)?```sh\n(.*?)```", re.S)
ENDLESS = re.compile(r"foliocast (watch|gateway|web)|.*examples/subscriber")
COMMANDS = (ROOT / "docs" / "commands.md").read_text()
SETTINGS = (ROOT / "docs" / "settings.md").read_text()
KEYS = {
    "alpaca": {"ALPACA_API_KEY": "k", "ALPACA_SECRET_KEY": "s"},
    "schwab": {"SCHWAB_CLIENT_ID": "k", "SCHWAB_CLIENT_SECRET": "s", "SCHWAB_TOKEN_FILE": "/f"},
}


def lines_of(page, *, runnable):
    """The lines of a page's shell blocks. With `runnable`, the blocks that are marked "not run" are left out."""
    lines = []
    for marked_not_run, block in BLOCK.findall(page.read_text()):
        if not (runnable and marked_not_run):
            lines += block.splitlines()
    return lines


@pytest.mark.parametrize("page", [page for page in PAGES if lines_of(page, runnable=True)], ids=lambda page: page.name)
async def test_the_commands_run(page, newcomer, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    environ = newcomer | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{newcomer['PATH']}", "BROWSER": "true"}
    for line in lines_of(page, runnable=True):
        script = line.replace(":8800", f":{free_port()}")
        shell = await asyncio.create_subprocess_exec(
            "bash", "-c", script, env=environ, cwd=tmp_path, stdout=PIPE, stderr=STDOUT, start_new_session=True
        )
        if ENDLESS.match(line):
            assert re.search("paper-001|cash|gateway is at|key=", (await shell.stdout.readline()).decode()), line
            os.killpg(shell.pid, signal.SIGTERM)
        output, _ = await shell.communicate()
        assert ENDLESS.match(line) or shell.returncode == 0, f"{line}\n{output.decode()}"


def test_the_commands_that_cannot_be_run_here_are_well_formed():
    found = [
        re.match(r"(?:\w+=\S+ )*foliocast (.*)", line) for page in PAGES for line in lines_of(page, runnable=False)
    ]
    calls = [shlex.split(match[1], comments=True) for match in found if match]
    assert len(calls) > 15
    for name, *arguments in calls:
        cli.commands[name].make_parser(click.Context(cli.commands[name])).parse_args(arguments)


def test_every_command_and_flag_is_in_the_table_and_has_an_example():
    rows = dict(re.findall(r"^\| `foliocast (\w+)` \|(.*)", COMMANDS, re.M))
    assert set(rows) == set(cli.commands)
    for name, command in cli.commands.items():
        flags = {p.opts[0] for p in command.params if isinstance(p, click.Option) and not p.hidden}
        assert set(re.findall(r"--[a-z-]+", rows[name])) == flags
        subcommands = getattr(command, "commands", {}).values()
        for each in [command, *subcommands]:
            assert f"foliocast {name}" in each.epilog


def everything_read(**environ):
    logins = [broker.read_login(Variables(KEYS[name] | environ), None) for name, broker in BROKERS.items()]
    return replace(read_settings(environ), environ={}), logins


def test_the_settings_table_has_every_variable_and_its_real_default(monkeypatch):
    asked = set()
    read_text = Variables.text

    def note_and_read(variables, name):
        asked.add(name)
        return read_text(variables, name)

    monkeypatch.setattr(Variables, "text", note_and_read)
    unset = everything_read()
    read_settings({"FOLIOCAST_BACKEND": "file", "FOLIOCAST_HOLDINGS": "positions.csv"})
    rows = dict(re.findall(r"^\| `([A-Z_]+)` \| (.*?) \|", SETTINGS, re.M))
    assert set(rows) == asked
    defaults = {name: default.strip("`") for name, default in rows.items() if re.fullmatch("`[^`]*`", default)}
    assert len(defaults) > 10
    assert everything_read(**defaults) == unset


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_each_guarantee_names_tests_that_exist():
    defined = set(
        re.findall(r"def (test_\w+)", "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py")))
    )
    sections = re.findall(r"^## G\d.*?(?=^## )", (ROOT / "docs" / "guarantees.md").read_text(), re.S | re.M)
    named = [set(re.findall(r"`(test_\w+)`", section)) for section in sections]
    assert len(named) == 11
    for tests in named:
        assert tests
        assert tests <= defined


async def test_each_client_s_entry_starts_a_gateway_with_a_bare_path(newcomer):
    text = (ROOT / "README.md").read_text() + (ROOT / "docs" / "mcp.md").read_text()
    entries = [
        servers["foliocast"]
        for block in re.findall(r"```json\n(.*?)```", text, re.S)
        for servers in json.loads(block).values()
    ]
    assert len(entries) == 3
    for entry in entries:
        async with stdio_agent(newcomer | {"PATH": "/usr/bin:/bin"}, command=[FOLIOCAST, *entry["args"]]) as agent:
            assert (await agent.status())["account"]["balance"] == 100_000


async def test_the_version_and_completion(newcomer):
    registry = json.loads((ROOT / "server.json").read_text())
    assert (await run("--version", environ=newcomer)).stdout == f"foliocast {__version__}\n"
    assert registry["version"] == __version__
    assert tomllib.loads((ROOT / "client" / "pyproject.toml").read_text())["project"]["version"] == __version__
    assert registry["packages"][0]["version"] == __version__
    typing = {"_FOLIOCAST_COMPLETE": "bash_complete", "COMP_WORDS": "foliocast account r", "COMP_CWORD": "2"}
    assert (await run(environ=newcomer | typing)).stdout == "plain,reset\nplain,rotate\n"


def test_the_registry_s_entry_agrees_with_the_readme_and_the_settings():
    registry = json.loads((ROOT / "server.json").read_text())
    [package] = registry["packages"]
    # The registry looks for this in the README that is published with the package.
    assert f"<!-- mcp-name: {registry['name']} -->" in (ROOT / "README.md").read_text()
    assert len(registry["description"]) <= 100
    assert package["identifier"] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["name"]
    assert [argument["value"] for argument in package["packageArguments"]] == ["gateway"]
    rows = dict(re.findall(r"^\| `([A-Z_]+)` \| (.*)", SETTINGS, re.M))
    for variable in package["environmentVariables"]:
        row = rows[variable["name"]]
        assert "default" not in variable or row.startswith(f"`{variable['default']}`")
        assert [choice for choice in variable.get("choices", []) if f"`{choice}`" not in row] == []


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_the_architecture_s_map_names_files_and_classes_that_exist():
    section = re.search(r"^## A map.*?^## ", (ROOT / "docs" / "architecture.md").read_text(), re.S | re.M)[0]
    paths = re.findall(r"`([\w/]+\.py)`", section)
    assert len(paths) > 20
    assert [path for path in paths if not (ROOT / path).is_file()] == []
    for name, path in re.findall(r"`([A-Z]\w+)[\w.]*` in `([\w/]+\.py)`", section):
        assert f"class {name}" in (ROOT / path).read_text()
