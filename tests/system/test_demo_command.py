"""`foliocast demo`, which `scripts/demo` runs."""

import io
import re
from decimal import Decimal

from rich.console import Console

from foliocast.commands import demo
from tests.harness.agent import exact
from tests.harness.local_gateway import local_agent
from tests.harness.processes import run
from tests.harness.stacks import processes_in

AMOUNT = re.compile(r"\d[\d,]*\.\d+")


class RecordingClient:
    """A real MCP client that keeps the text of each answer."""

    def __init__(self, client):
        self.client = client
        self.answers = []

    async def call_tool(self, tool, arguments):
        result = await self.client.call_tool(tool, arguments)
        self.answers.append(result.content[0].text)
        return result


def amounts_in(text):
    """Each number with a fraction, to the cent and without its sign."""
    return {round(Decimal(amount.replace(",", "")), 2) for amount in AMOUNT.findall(text)}


def printed_under_each_call(output):
    """The lines between one call and the next, without the headings."""
    sections = re.split(r"^agent> .*\n", output, flags=re.M)[1:]
    return [[line.strip() for line in section.splitlines() if "─" not in line] for section in sections]


async def test_the_demo_uses_no_real_account_and_leaves_nothing_behind(newcomer, tmp_path):
    real_account = {"TRADING_API_URL": "http://127.0.0.1:1", "TRADING_TOKEN": "not-for-the-demo"}
    result = await run("demo", environ=newcomer | real_account | {"TMPDIR": str(tmp_path)})
    assert result.returncode == 0
    assert result.stderr == ""
    new, stock, option = result.stdout.split("agent> portfolio_status()")[1:]
    assert "No positions" in new
    assert "\nSPY  " in stock
    assert " call " in option
    assert result.stdout.count("ms old, snapshot") == 3
    assert processes_in(tmp_path) == []
    assert list(tmp_path.iterdir()) == []


async def test_what_the_demo_prints_under_a_call_is_that_call_s_answer(newcomer):
    output = io.StringIO()
    async with local_agent(newcomer | demo.RULES) as agent:
        client = RecordingClient(agent.client)
        await demo.trade(client, Console(file=output, width=500))
        account = await agent.status()
    printed = printed_under_each_call(output.getvalue())

    for lines, text in zip(printed, client.answers, strict=True):
        answer = exact(text)
        if "effect" in answer:
            assert lines == [answer["effect"]]
        elif "status" in answer:
            assert lines == [answer["status"]]
        elif "error" in answer:
            assert lines == [f"{answer['error']['code']}: {answer['error']['message']}"]
        else:
            whole_numbers = {Decimal(number) for number in re.findall(r":-?(\d+)[,}]", text)}
            assert amounts_in("\n".join(lines))
            assert amounts_in("\n".join(lines)) <= amounts_in(text.replace(",", " ")) | whole_numbers

    confirm, refusal, changes = printed[-3:]
    assert confirm == ["working"]
    assert refusal[0].startswith("not_allowed: ")
    assert "FOLIOCAST_MAX_ORDER" in refusal[0]
    (option,) = account["option_positions"]
    (resting,) = account["pending_trades"]
    assert changes[0].startswith(f"cash {account['account']['balance'] - 100_000:+,.2f}, equity ")
    assert changes[1:] == [
        "SPY: from 0 to 10",
        f"SPY {option['expiration']} {option['strike']} call: from 0 to 2",
        f"working: buy 5 SPY at {resting['limit_price']:,.2f}",
    ]
