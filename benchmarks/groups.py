"""A read of ten accounts as one group, against a read of one."""

from statistics import median

from benchmarks.lab import Result, cpu_seconds, interleaved, read, repeated

MEMBERS = [f"member{number}-20" for number in range(10)]


async def group_reads(lab, quick):
    entries = [
        f'[[account]]\nname = "{name}"\nurl = "{lab.platform.url}"\ntoken_env = "T{number}"\n'
        for number, name in enumerate(MEMBERS)
    ]
    (lab.folder / "accounts.toml").write_text("".join(entries) + f'[[group]]\nname = "all"\naccounts = {MEMBERS}\n')
    lab.variables |= {f"T{number}": name for number, name in enumerate(MEMBERS)}
    lab.variables |= {"FOLIOCAST_CONFIG": lab.folder / "accounts.toml", "TRADING_TOKEN": MEMBERS[0]}
    worker = await lab.worker_process()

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
    yield await cpu_of_a_cold_read(lab, worker, 2 if quick else 100)


async def cpu_of_a_cold_read(lab, worker, reads):
    processes = {"worker": worker, "backend": lab.backend, "nats-server": lab.server}
    async with lab.agent_process(CACHE_TTL_PORTFOLIO=0, FOLIOCAST_GROUP="all") as ten:
        await read(ten)
        before = {name: cpu_seconds(process) for name, process in processes.items()}
        for _ in range(reads):
            await read(ten)
        each = {name: 1000 * (cpu_seconds(process) - before[name]) / reads for name, process in processes.items()}
    return Result(
        "The CPU behind that cold read", "", "; ".join(f"{name} {time:.0f} ms" for name, time in each.items())
    )
