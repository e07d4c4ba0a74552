"""A read of ten accounts as one group, against a read of one."""

from statistics import median

from benchmarks.lab import Result, interleaved, read, repeated

MEMBERS = [f"member{number}-20" for number in range(10)]


async def group_reads(lab, quick):
    entries = [
        f'[[account]]\nname = "{name}"\nurl = "{lab.platform.url}"\ntoken_env = "T{number}"\n'
        for number, name in enumerate(MEMBERS)
    ]
    (lab.folder / "accounts.toml").write_text("".join(entries) + f'[[group]]\nname = "all"\naccounts = {MEMBERS}\n')
    lab.variables |= {f"T{number}": name for number, name in enumerate(MEMBERS)}
    lab.variables |= {"FOLIOCAST_CONFIG": lab.folder / "accounts.toml", "TRADING_TOKEN": MEMBERS[0]}
    await lab.worker_process()

    # With a TTL of 0, each read has the worker rebuild every account in it.
    for kind, ttl, reads, rounds, most in ("warm", 10, 20, 100, 3), ("cold", 0, 1, 60, 1.5):
        async with (
            lab.agent_process(CACHE_TTL_PORTFOLIO=ttl) as one,
            lab.agent_process(CACHE_TTL_PORTFOLIO=ttl, FOLIOCAST_GROUP="all") as ten,
        ):
            assert len((await ten.status())["stock_positions"]) == 160
            contestants = {"one": repeated(lambda: read(one), reads), "ten": repeated(lambda: read(ten), reads)}
            samples = await interleaved(2 if quick else rounds, contestants)
        alone, together = median(samples["one"]), median(samples["ten"])
        yield Result(
            f"A {kind} read of a group of 10 accounts",
            f"at most {most} times as long as of one",
            f"{together:.1f} ms: {together / alone:.2f} times ({alone:.1f} ms)",
            together <= most * alone,
        )
