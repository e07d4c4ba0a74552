"""Checking that the worker's database answers, and telling the namespace which one it is."""

import asyncio
import contextlib
import logging
import secrets
import time

from database.access import Database
from runtime.tasks import together
from schemas.database_notes import DatabaseNote, DatabaseNotes, Mismatch, find_mismatch
from schemas.errors import DatabaseUnavailable, NatsUnavailable
from schemas.times import Clock
from snapshot_store import NatsStore
from worker import metrics

log = logging.getLogger(__name__)

CHECK_EVERY = 5.0
RETRY_AFTER = 0.5
ANSWER_SECONDS = 10.0
RENEW_EVERY = 5.0
TICK = 0.25
WITHDRAW_SECONDS = 0.5


class DatabaseWatch:
    """Keeps this worker's `DatabaseNote`, and logs each change in what is wrong."""

    def __init__(
        self, database: Database, store: NatsStore, notifies: tuple[str, ...], clock: Clock = time.time
    ) -> None:
        self._database = database
        self._store = store
        self._notifies = notifies
        self._clock = clock
        self._name = secrets.token_hex(6)
        self._identity: str | None = None
        # Why the database could not be used at the last check.
        self._problem: str | None = None
        self._others_differ = False
        # The note that NATS is known to have, and the connection's count of connects when it was written.
        self._noted: DatabaseNote | None = None
        self._noted_in_connect = 0

    async def run(self) -> None:
        """Until cancelled. The two are apart, so that a frozen database does not make the worker seem gone."""
        await together(self._keep_checking(), self._keep_noting())

    async def note(self) -> None:
        """It needs no SQL, so it can be done before the worker is ready."""
        note = DatabaseNote(self._clock(), self._identity, failing=self._problem is not None, notifies=self._notifies)
        connects = self._store.connection.connects
        with contextlib.suppress(NatsUnavailable):
            notes = await self._store.write_database_note(self._name, note, note.noted_at)
            self._noted = note
            self._noted_in_connect = connects
            self._compare(notes)

    async def withdraw(self) -> None:
        """So that others stop complaining of this worker's database at once, and not when its note lapses."""
        with contextlib.suppress(NatsUnavailable, TimeoutError):
            async with asyncio.timeout(WITHDRAW_SECONDS):
                await self._store.write_database_note(self._name, None, self._clock())

    async def _keep_checking(self) -> None:
        while True:
            problem = await self._check()
            if problem and problem != self._problem:
                log.warning("%s Snapshots are still served.", problem)
            if self._problem and not problem:
                log.info("The database can be used again.")
            self._problem = problem
            metrics.DATABASE_FAILING.set(problem is not None)
            await asyncio.sleep(RETRY_AFTER if problem else CHECK_EVERY)

    async def _check(self) -> str | None:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                self._identity = await self._database.identity()
        except TimeoutError:
            return f"The database did not answer within {ANSWER_SECONDS:g} s."
        except DatabaseUnavailable as error:
            return str(error)
        return None

    async def _keep_noting(self) -> None:
        while True:
            if self._note_is_due():
                await self.note()
            await asyncio.sleep(TICK)

    def _note_is_due(self) -> bool:
        noted = self._noted
        if noted is None or self._noted_in_connect != self._store.connection.connects:
            return True
        if noted.identity != self._identity or noted.failing != (self._problem is not None):
            return True
        # By the wall clock, which is the one that others judge the note by.
        return abs(self._clock() - noted.noted_at) >= RENEW_EVERY

    def _compare(self, notes: DatabaseNotes) -> None:
        if self._identity is None or self._problem:
            return
        differ = find_mismatch(self._identity, notes, self._clock()) is Mismatch.OTHER
        if differ and not self._others_differ:
            log.warning("%s", Mismatch.OTHER.value)
        if self._others_differ and not differ:
            log.info("All workers use the same database again.")
        self._others_differ = differ
        metrics.DATABASE_MISMATCH.set(differ)
