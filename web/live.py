"""`LiveUpdates`: what one open page is told, as it happens."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncGenerator

from portfolio.follower import AccountFollower
from portfolio.groups.follower import GroupFollower
from portfolio.groups.service import AccountOrGroup
from portfolio.views import questions
from runtime.tasks import first_of, together
from schemas import wire
from schemas.errors import Failure
from schemas.groups import AnySnapshot
from web.controls import Controls
from web.source import Source, chosen

LOOK_EVERY = 0.5
RETRY_AFTER = 1.0
PING_AFTER = 3.0
"""The page takes a stream that is silent for much longer to be dead."""


class LiveUpdates:
    """The events are `overview`, `controls`, `trouble` and `ping`. A slow page gets only the latest of each."""

    def __init__(self, source: Source, controls: Controls, account: str | None) -> None:
        self._source = source
        self._controls = controls
        self._account = account
        self._unsent: dict[str, bytes] = {}
        self._last_sent: dict[str, bytes] = {}
        self._snapshot: tuple[AccountOrGroup, AnySnapshot] | None = None
        self._has_news = asyncio.Event()
        self._is_stopped = False
        self._outage: Failure | None = None
        self._read_failure: Failure | None = None

    def stop(self) -> None:
        self._is_stopped = True
        self._has_news.set()

    async def events(self) -> AsyncGenerator[tuple[str, bytes]]:
        """Each one's name and its JSON, until it is closed or stopped."""
        working = asyncio.create_task(together(self._keep_following(), self._keep_controls()))
        try:
            while not self._is_stopped:
                if working.done():
                    working.result()  # it ends only by a bug
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(PING_AFTER):
                        await self._has_news.wait()
                self._has_news.clear()
                await self._put_overview()
                if not self._unsent:
                    self._unsent["ping"] = b"null"
                unsent = self._unsent
                self._unsent = {}
                for event in unsent.items():
                    yield event
        finally:
            working.cancel()

    async def _put_overview(self) -> None:
        """Only now, so that its age is that at which it leaves."""
        if self._snapshot is not None:
            scope, snapshot = self._snapshot
            self._snapshot = None
            age_ms = max(0, math.ceil(1000 * (time.time() - snapshot.freshness.built_at.timestamp())))
            self._unsent["overview"] = wire.encode(await questions.overview(scope, snapshot, age_ms))

    def _put(self, name: str, value: object) -> None:
        body = wire.encode(value)
        if body != self._last_sent.get(name):
            self._last_sent[name] = body
            self._unsent[name] = body
            self._has_news.set()

    def _put_trouble(self) -> None:
        failure = self._outage or self._read_failure
        self._put("trouble", failure and {"message": str(failure), "was_stopped": self._source.was_stopped()})

    def _note_failure(self, failure: Failure) -> None:
        self._read_failure = failure
        self._put_trouble()

    async def _keep_following(self) -> None:
        while True:
            while self._source.was_stopped():
                self._outage = self._source.outage()
                self._put_trouble()
                await asyncio.sleep(LOOK_EVERY)
            try:
                scope = await chosen(self._source, self._account, self._source.new_deadline())
                await first_of(self._follow(scope), self._until_replaced())
            except Failure as failure:
                self._note_failure(failure)
                await asyncio.sleep(RETRY_AFTER)

    async def _follow(self, scope: AccountOrGroup) -> None:
        def show(snapshot: AnySnapshot) -> None:
            self._snapshot = scope, snapshot
            self._has_news.set()
            self._read_failure = None
            self._put_trouble()

        if scope.is_group:
            await GroupFollower(scope, show, self._note_failure).run()
        else:
            await AccountFollower(scope, show, self._note_failure).run()

    async def _until_replaced(self) -> None:
        followed = await self._source.scope(self._source.new_deadline())
        while True:
            self._outage = self._source.outage()
            self._put_trouble()
            await asyncio.sleep(RETRY_AFTER if self._outage else LOOK_EVERY)
            if self._source.was_stopped():
                continue
            if self._source.outage() and not self._outage:
                continue  # the page is told first, since starting the stack again takes a while
            if await self._source.scope(self._source.new_deadline()) is not followed:
                return

    async def _keep_controls(self) -> None:
        """They need only the database, so they go on through any other outage."""
        while True:
            deadline = self._source.new_deadline()
            try:
                if not self._source.outage():
                    await self._controls.use(await self._source.scope(deadline), deadline.within(RETRY_AFTER))
                if self._controls.available:
                    self._put("controls", await self._controls.state(self._account, deadline))
            except Failure as failure:
                if self._controls.available:
                    self._put("controls", failure.reply())
            await asyncio.sleep(LOOK_EVERY)
