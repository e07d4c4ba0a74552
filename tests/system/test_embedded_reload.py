"""The embedded stack, while its accounts file changes."""

import contextlib

import pytest

from foliocast.settings import stack_tokens
from foliocast.stack.folder import StackFolder
from tests.harness.agent import exact, held, stdio_agent
from tests.harness.platform import Platform
from tests.harness.processes import FOLIOCAST, Process, run
from tests.harness.stacks import stack_process, status
from tests.harness.waiting import until

EXPORT = '[[account]]\nname = "old"\nbackend = "file"\npath = "old.csv"\n'


def accounts_file(*paper_ids):
    tables = [f'[[account]]\nbackend = "paper"\naccount_id = "{each}"\n' for each in paper_ids]
    return "".join([EXPORT, *tables, f'[[group]]\nname = "all"\naccounts = {["old", *paper_ids]}\n'])


async def test_paper_accounts_join_a_running_stack_that_had_none_and_new_clients_still_find_it(newcomer, tmp_path):
    ids = []
    for cash in "1000", "2000":
        ids.append(
            exact((await run("account", "new", "--cash", cash, "--json", environ=newcomer)).stdout)["account_id"]
        )
    (tmp_path / "old.csv").write_text("symbol,quantity,average cost,price\nVTI,5,150,200\nCASH,700,,\n")
    file = tmp_path / "accounts.toml"
    file.write_text(accounts_file())
    environ = newcomer | {"FOLIOCAST_CONFIG": str(file), "FOLIOCAST_GROUP": "all"}

    def running():
        return [folder.path for folder in StackFolder.all_in(tmp_path / "home") if folder.ready.held_elsewhere()]

    async with stdio_agent(environ) as agent:

        async def has_cash(cash):
            return (await agent.status())["account"]["balance"] == cash

        assert await has_cash(700)
        [first] = running()
        for count, cash in (1, 1700), (2, 3700):
            file.write_text(accounts_file(*ids[:count]))
            assert (await status(environ))["account"]["balance"] == cash
            await until(lambda cash=cash: has_cash(cash))
        assert running() == [first]
        await agent.trade("buy", 1, "KO", account=ids[1])
        assert held(await agent.status(), "KO") == 1

        assert (await run("down", environ=environ)).returncode == 0
        assert held(await status(environ), "KO") == 1
        assert held(await agent.status(), "KO") == 1
        assert len(running()) == 1


@pytest.mark.parametrize("token", ["", "-", "zz-1", "ff-1", "61-\N{SNOWMAN}", stack_tokens.token_of("other", "a")])
def test_only_a_stack_s_own_token_names_an_account(token):
    assert stack_tokens.account_of("secret", stack_tokens.token_of("secret", "a-1")) == "a-1"
    assert stack_tokens.account_of("secret", token) is None
    assert stack_tokens.account_of(None, token) is None


async def test_an_up_that_has_joined_a_stack_fails_when_that_is_killed(newcomer, tmp_path):
    await status(newcomer)
    joined = Process([FOLIOCAST, "up"], tmp_path / "up.log", newcomer).start()
    try:
        await until(lambda: "already running" in joined.log)
        stack_process(newcomer, "supervisor").kill()
        await until(lambda: joined.popen.poll() is not None)
    finally:
        joined.kill()
    assert joined.popen.returncode == 1
    assert "was killed" in joined.log


async def test_a_token_file_that_comes_after_its_table_starts_no_second_stack(newcomer, tmp_path):
    platform = Platform(tmp_path)
    file = tmp_path / "accounts.toml"
    environ = newcomer | {"FOLIOCAST_CONFIG": str(file), "TRADING_TOKEN": "a-token"}
    with contextlib.closing(platform.db):
        async with platform.running():
            tables = [f'[[account]]\nurl = "{platform.url}"\ntoken_file = "{name}.token"\n' for name in "ab"]
            for name in "ab":
                platform.open_account(name, f"{name}-token")
            (tmp_path / "a.token").write_text("a-token")
            file.write_text(tables[0])
            await status(environ)
            [folder] = StackFolder.all_in(tmp_path / "home")
            file.write_text("".join(tables))
            await until(lambda: folder.state().follows.stack_name != folder.path.name)
            (tmp_path / "b.token").write_text("b-token")
            await status(environ)
    assert len(StackFolder.all_in(tmp_path / "home")) == 1
