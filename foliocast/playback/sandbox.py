"""The sandbox: played accounts that take one line at a time, and answer each with the snapshot that covers it."""

from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict

from foliocast.playback import strict_checks
from foliocast.playback.account import PlayedAccount
from foliocast.playback.player import FLAT, ApplyResult
from foliocast.playback.stack import PlayedStack
from foliocast.recordings import lines
from foliocast.recordings.fields import InvalidLine, normalized
from foliocast.recordings.lines import OPENED, Line
from foliocast.recordings.slips import keys
from paper_backend import accounts, publisher
from paper_backend.database import savepoint
from paper_backend.repository.outbox import OutboxRepository
from schemas.errors import Code, CommandFailed, ErrorReply, Problem, printable
from schemas.events import Event
from schemas.times import NewYorkTime, UtcTime

FIRST_ACCOUNT = "paper-001"
_DESTINATION = "sandbox"


class _Input(NamedTuple):
    line: Line
    is_timed: bool
    """Whether it has a time of its own."""
    is_lenient: bool


class Sandbox:
    """Call `play` or `open_first_account` before anything else.

    A line that leaves out its `subject` or its `time` is still applied, so a mistyped key could put a trade in the
    wrong account unseen. So what a replay only warns of is refused here, unless the line is `lenient`.
    """

    def __init__(self, stack: PlayedStack) -> None:
        self._stack = stack
        self._player = stack.player
        self._player.use_own_clocks()
        self._outbox = OutboxRepository(self._player.db)
        self._publisher = publisher.OutboxPublisher(self._outbox, stack.store, _DESTINATION)
        self._lines_taken = 0
        self._started_at = 0.0
        """Where the clock of a new account stands. It is not moved on, so that no account depends on another."""
        self._untimed: set[str] = set()
        """The accounts that no line has given a time yet."""
        self._placeholder: str | None = None
        """The first account, while it is only the default and has had no line."""

    @property
    def tokens(self) -> dict[str, str]:
        """By account, in the order of their opening."""
        return {account_id: account.token for account_id, account in self._player.accounts.items()}

    async def play(self, path: Path) -> None:
        """Raises `CommandFailed`."""
        with self._player.batching():
            async for _ in self._stack.play(path):
                pass
        self._player.finish()
        await self._begin()

    async def open_first_account(self, now: float) -> None:
        opened = Event(
            id="sandbox", source="foliocast/sandbox", type=OPENED, subject=FIRST_ACCOUNT, time=UtcTime.at(now)
        )
        self._player.apply(Line(opened, FLAT))
        self._untimed.add(FIRST_ACCOUNT)
        self._placeholder = FIRST_ACCOUNT
        await self._begin()

    async def keep_publishing(self) -> None:
        """Announce the trades that agents make through the backend, until cancelled."""
        await publisher.keep_publishing(self._player.db, self._stack.store, _DESTINATION, self._stack.traded)

    async def answer(self, text: str) -> object:
        """The snapshot, with `token` if the line is an opening. Or an error.

        After an error the line has changed nothing, unless the code is `backend_unavailable`.
        """
        try:
            line, is_timed, is_lenient = self._parse(text)
        except InvalidLine as error:
            return _error("invalid_request", str(error))
        try:
            if not is_lenient:
                self._check_strictly(line, is_timed=is_timed)
            self._apply(line, is_timed=is_timed)
        except InvalidLine as error:
            return _error("rejected", str(error))
        account_id = line.event.subject
        await self._publisher.send_unsent()
        try:
            snapshot = await self._stack.snapshot(account_id)
        except CommandFailed as error:
            # One account's snapshot may be too large for NATS, which must not end the others.
            return _error("backend_unavailable", f"The line was applied. {error}")
        if line.event.type == OPENED:
            return {**asdict(snapshot), "token": self._player.accounts[account_id].token}
        return snapshot

    async def _begin(self) -> None:
        self._started_at = self._player.accounts[self._first_account()].market.now
        await self._publisher.send_unsent()
        for account_id in self._player.accounts:
            await self._stack.snapshot(account_id)

    def _first_account(self) -> str:
        return next(iter(self._player.accounts))

    def _parse(self, text: str) -> _Input:
        """By default a line is of the first account, and has the time at which its account's clock stands."""
        self._lines_taken += 1
        fields = lines.decoded(text)
        is_lenient = fields.pop("lenient", False)
        if not isinstance(is_lenient, bool):
            raise InvalidLine("`lenient` must be true or false.")
        slips = [] if is_lenient else [*keys.repeated_key_warnings(text), *keys.slips(fields)]
        if slips:
            raise InvalidLine(slips[0].as_refusal())
        given = normalized(fields)
        subject: Any = given.get("subject", self._first_account())
        account = self._player.accounts.get(subject) if isinstance(subject, str) else None
        now = UtcTime.at(self._started_at if account is None else account.market.now)
        line = lines.line_of({"subject": subject, "time": now.isoformat(), **given}, f"input-{self._lines_taken}")
        return _Input(line, "time" in given, is_lenient)

    def _check_strictly(self, line: Line, *, is_timed: bool) -> None:
        account = self._player.accounts.get(line.event.subject)
        now = line.event.time.timestamp()
        sets_the_clock = is_timed and line.event.subject in self._untimed
        if account is not None and not sets_the_clock:
            now = max(now, account.market.now)
        strict_checks.check(line, account, now)

    def _apply(self, line: Line, *, is_timed: bool) -> None:
        account_id = line.event.subject
        account = self._player.accounts.get(account_id)
        last_announced = self._outbox.last_seq()
        if account is None:
            result = self._open(line, is_timed=is_timed)
        else:
            result = self._apply_to(account, line, is_timed=is_timed)
        if result is ApplyResult.ID_TAKEN:
            raise InvalidLine(f"The account has had another event with the id {line.event.id!r}. Give each its own.")
        if result is ApplyResult.DUPLICATE:
            return
        if is_timed:
            self._untimed.discard(account_id)
        if account_id == self._placeholder:
            self._placeholder = None
        # Some lines, such as a new price, put no event in the outbox. Without one, the old snapshot seems current.
        if self._outbox.last_seq() == last_announced:
            now = self._player.accounts[account_id].market.now
            accounts.announce_change(self._player.db, account_id, _reason_of(line), now)

    def _open(self, line: Line, *, is_timed: bool) -> ApplyResult:
        account_id = line.event.subject
        if line.event.type != OPENED:
            meant = keys.closest(account_id, self._player.accounts)
            advice = f"Did you mean {meant!r}? " if meant else ""
            raise InvalidLine(f"There is no account {account_id!r}. {advice}An `account.opened` line opens one.")
        result = self._player.apply(line)
        if not is_timed:
            self._untimed.add(account_id)
        return result

    def _apply_to(self, account: PlayedAccount, line: Line, *, is_timed: bool) -> ApplyResult:
        """An account's first time sets its clock, also back, so that a scenario can play on any day."""
        event = line.event
        if event.type == OPENED:
            return self._player.apply(line, reopens=event.subject == self._placeholder and not account.has_traded())
        at = event.time.timestamp()
        sets_the_clock = is_timed and event.subject in self._untimed
        if not sets_the_clock or at >= account.market.now:
            return self._player.apply(line)
        if account.has_traded():
            raise InvalidLine(
                f"The account has traded at {NewYorkTime.at(account.market.now)}, and its clock cannot go back. "
                "To begin on an earlier day, give a `time` before the first trade."
            )
        with savepoint(self._player.db), account.market.tentatively():
            account.restart_at(at)
            result = self._player.apply(line)
            if result is not ApplyResult.APPLIED:
                raise InvalidLine(f"The account has had an event with the id {event.id!r}, at a later time.")
            return result


def _reason_of(line: Line) -> str:
    if line.event.type == lines.CHANGED:
        return line.event.data.reason or "clock"
    if line.event.type == OPENED:
        return "opened"
    return "price" if line.event.type == lines.PRICE_CHANGED else "clock"


def _error(code: Code, message: str) -> ErrorReply:
    return ErrorReply(Problem(code, printable(message, 1000)))
