"""`ServedAccounts`: which accounts a worker serves, and their order streams. Both can change while it runs."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from backends.protocol import StreamingBackend
from runtime.clocks import Clocks
from schemas.errors import Misconfigured
from snapshot_store import Store
from worker.engine import Engine
from worker.options import AccountConfig
from worker.streams import OrderStream

log = logging.getLogger(__name__)


class _RunningStream(NamedTuple):
    stream: OrderStream
    task: asyncio.Task[None]


class ServedAccounts:
    """Its tasks run in `group`."""

    def __init__(self, engine: Engine, store: Store, clocks: Clocks, group: asyncio.TaskGroup) -> None:
        self._engine = engine
        self._store = store
        self._clocks = clocks
        self._group = group
        # The task that adds each account. It ends once the account's backend has answered.
        self._adding: dict[AccountConfig, asyncio.Task[None]] = {}
        # By the key that the accounts on one stream share: their ids and backends, and the stream with its task.
        self._on_stream: dict[str, dict[str, StreamingBackend]] = defaultdict(dict)
        self._streams: dict[str, _RunningStream] = {}
        self._was_reloaded = False

    def start(self, configs: Sequence[AccountConfig]) -> list[asyncio.Task[None]]:
        """Returns the tasks that add them. Until a reload, one raises `Misconfigured` if two accounts are one."""
        self._adding = {config: self._group.create_task(self._add_or_leave_out(config)) for config in configs}
        return list(self._adding.values())

    async def replace(self, configs: Sequence[AccountConfig]) -> None:
        """An account whose config is the very one that it had is not touched."""
        self._was_reloaded = True
        gone = self._adding.keys() - set(configs)
        for config in gone:
            self._adding.pop(config).cancel()
        await self._engine.remove_accounts(gone)
        backends_gone = {id(config.backend) for config in gone}
        for key, backends in list(self._on_stream.items()):
            self._on_stream[key] = {name: each for name, each in backends.items() if id(each) not in backends_gone}
            self._update_stream(key)
        for config in configs:
            if config not in self._adding:
                self._adding[config] = self._group.create_task(self._add_or_leave_out(config))

    async def _add_or_leave_out(self, config: AccountConfig) -> None:
        try:
            await self._add(config)
        except Misconfigured as error:
            if not self._was_reloaded:
                raise
            log.error("%s is left out. %s", config.label, error)
            del self._adding[config]  # so that the next reload tries it again

    async def _add(self, config: AccountConfig) -> None:
        account_id = await self._engine.add_account(config)
        backend = config.backend
        if isinstance(backend, StreamingBackend) and backend.stream_key is not None:
            self._on_stream[backend.stream_key][account_id] = backend
            self._update_stream(backend.stream_key)

    def _update_stream(self, key: str) -> None:
        """A stream listens through the backend of one of its accounts, and so is opened anew when that one goes."""
        backends = self._on_stream[key]
        if key in self._streams and self._streams[key].stream.backend not in backends.values():
            self._streams.pop(key).task.cancel()
        if not backends:
            del self._on_stream[key]
            return
        if key not in self._streams:
            stream = OrderStream(key, next(iter(backends.values())), self._store, self._clocks)
            self._streams[key] = _RunningStream(stream, self._group.create_task(stream.run()))
        self._streams[key].stream.account_ids = list(backends)
