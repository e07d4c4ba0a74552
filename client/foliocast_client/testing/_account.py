"""A test's account in the sandbox, and a recording that is being played into it."""

import math
import os
import uuid
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, Self, Unpack

import msgspec

from foliocast_client import _wire
from foliocast_client.structs import Snapshot
from foliocast_client.testing import _arguments, _recording
from foliocast_client.testing._arguments import (
    CashKind,
    Number,
    OrderFields,
    PositionFields,
    PriceFields,
    Side,
    Time,
    TradeFields,
)
from foliocast_client.testing._process import SandboxError, SandboxProcess
from foliocast_client.testing._recording import RecordedLine, Recording, parse_time

OPENED = "account.opened"
CHANGED = "account.changed"
PRICE_CHANGED = "price.changed"
ONLY_FOR_PRICES = ("iv", "delta", "gamma", "theta", "vega")
DEFAULT_CASH = Decimal("100000.00")
ALREADY_OPEN = (
    "The account is open already. Call `open`, `load` or `play` before anything else, also before reading `env`. "
    "To feed a running service, `load` the recording, start the service, and then play."
)

__tracebackhide__ = True
"""pytest shows a refusal at the test's own line."""


class _Opened(msgspec.Struct, frozen=True):
    token: str


class SandboxAccount:
    """A paper account whose prices and clock stand still until they are set. `Sandbox.new_account` makes one.

    It is opened at first use, flat with 100,000, unless that use is `open`, `load` or `play`.

    Each method blocks for a few milliseconds, and returns the snapshot that shows its change, which is by then in the
    bucket. A change that is refused raises `SandboxError`, and changes nothing. `fields` are further keys of the line's
    `data`, such as an option's `option_type`, `strike` and `expiration`.
    """

    def __init__(self, process: SandboxProcess, account_id: str) -> None:
        self.id = account_id
        self._process = process
        self._token = ""
        # The line that opened the account. None until one has.
        self._opening: dict[str, object] | None = None
        self._has_changed = False
        # The latest time that a line has given. Until there is one, the clock may be set back.
        self._time: datetime | None = None
        self._recordings_loaded = 0

    def __repr__(self) -> str:
        return f"<SandboxAccount {self.id}>"

    @property
    def env(self) -> dict[str, str]:
        """The environment variables with which a service or `foliocast gateway` attaches to this account."""
        self._ensure_open()
        return {**self._process.env, "TRADING_TOKEN": self._token}

    def open(
        self, *, cash: Number = DEFAULT_CASH, positions: Iterable[PositionFields] = (), time: Time | None = None
    ) -> Snapshot:
        """Choose how the account begins. By default its clock stands at the time when the sandbox started.

        A position has `symbol`, `quantity` and `avg_price`, and optionally `current_price` and an option's fields.
        """
        data, names = _arguments.opening_data(cash, positions)
        moment = None if time is None else parse_time(time)
        try:
            return self._apply({"type": OPENED, "data": data}, moment)
        except SandboxError as error:
            raise _arguments.in_callers_names(error, names) from None

    def snapshot(self) -> Snapshot:
        """The account as it is now, also after an agent's trades. It causes no event."""
        # The sandbox applies a repeated line only once, and answers it like any other.
        return Snapshot.from_json(self._process.send(self._ensure_open()))

    def set_price(
        self, symbol: str, price: Number, *, time: Time | None = None, **fields: Unpack[PriceFields]
    ) -> Snapshot:
        """It fills the resting orders that it reaches. An option follows its underlying only if it is given an `iv`.

        With `time`, the clock moves in the same step, so an option that expires in that second settles at this price.
        """
        moment = None if time is None else parse_time(time)
        if moment is not None:
            self._check_not_past(moment)
        return self._change(PRICE_CHANGED, {"symbol": symbol, "price": price, **fields}, moment)

    def trade(
        self, symbol: str, side: Side, quantity: Number, price: Number, **fields: Unpack[TradeFields]
    ) -> Snapshot:
        """A fill at that price. An option's `iv` and greeks are for `set_price`."""
        data = {"symbol": symbol, "side": side, "quantity": quantity, "price": price, **fields}
        return self._change("trade.executed", data)

    def place_order(self, symbol: str, side: Side, quantity: Number, **fields: Unpack[OrderFields]) -> Snapshot:
        """An order that fills when a price reaches its `limit_price` or `stop_price`: at once, if the last one does.

        By default it is a day order. Give it a `trade_id` to cancel it by.
        """
        return self._change("trade.working", {"symbol": symbol, "side": side, "quantity": quantity, **fields})

    def cancel_order(self, trade_id: str) -> Snapshot:
        """Cancel an open order or plan. A leg's `trade_id` cancels its whole spread."""
        for row in self.snapshot().pending_trades:
            if trade_id in (row.trade_id, row.order_id):
                return self._apply({"type": "trade.cancelled", "data": {"trade_id": row.order_id or row.trade_id}})
        # The sandbox would let it pass, because in a recording the order may be older than the first line.
        raise SandboxError(f"The account has no open order {trade_id!r}.", "rejected")

    def move_cash(self, amount: Number, kind: CashKind | None = None) -> Snapshot:
        """A deposit, or if negative a withdrawal. `kind` may instead be `dividend`, `interest` or `fee`."""
        if kind is None:
            kind = "withdrawal" if str(amount).strip().startswith("-") else "deposit"
        return self._change("cash.moved", {"amount": amount, "kind": kind})

    def set_time(self, time: Time) -> Snapshot:
        """Orders end and options expire on the way. Only the account's first time can be in its clock's past.

        An option settles at its underlying's last price. So set the closing price first, or use `set_price`'s `time`.
        """
        moment = parse_time(time)
        self._check_not_past(moment)
        return self._apply({"type": CHANGED}, moment)

    def advance(self, *, days: float = 0, hours: float = 0, minutes: float = 0, seconds: float = 0) -> Snapshot:
        """Let that much time pass. A day is 24 hours."""
        parts = {"days": days, "hours": hours, "minutes": minutes, "seconds": seconds}
        for name, part in parts.items():
            if not isinstance(part, int | float) or not -math.inf < part < math.inf:
                raise SandboxError(f"`{name}` must be a finite int or float, not {part!r:.80}.")
        try:
            span = timedelta(**parts)
            if span < timedelta(0):
                raise SandboxError("The account's clock cannot go back.", "rejected")
            moment = (self._time or self.snapshot().account.as_of) + span
        except OverflowError:
            given = ", ".join(f"`{name}={part}`" for name, part in parts.items() if part)
            raise SandboxError(f"{given} would take the account's clock outside the years 1 to 9999.") from None
        return self.set_time(moment)

    def load(self, recording: str | os.PathLike[str], *, subject: str | None = None) -> "Playback":
        """Begin a recording, which is a file or the name of a shipped scenario, and leave its lines to be played.

        The account is opened as the recording says. If the file has several accounts, `subject` picks one.
        """
        # Default ids are those of a replay, since trades take theirs from them. But no two recordings may share any.
        id_prefix = f"recording-{self._recordings_loaded + 1}-line-" if self._recordings_loaded else "line-"
        playback = Playback(self, _recording.read(recording, subject, id_prefix))
        self._recordings_loaded += 1
        return playback

    def play(self, recording: str | os.PathLike[str], *, subject: str | None = None) -> Snapshot:
        """`load` a recording and play all of it. On an unused account, that ends as `foliocast replay` does."""
        return self.load(recording, subject=subject).play()

    def _ensure_open(self, time: datetime | None = None) -> dict[str, object]:
        """The opening line."""
        if self._opening is None:
            self.open(time=time)
        assert self._opening is not None
        return self._opening

    def _check_not_past(self, time: datetime) -> None:
        """The sandbox would take the line, and leave its clock where it is."""
        if self._time is not None and time < self._time:
            message = f"The account's clock is at {self._time.isoformat()}, and cannot go back to {time.isoformat()}."
            raise SandboxError(message, "rejected")

    def _change(self, kind: str, arguments: Mapping[str, object], time: datetime | None = None) -> Snapshot:
        """Apply a line whose `data` is a method's arguments."""
        if "time" in arguments:
            raise SandboxError("This method takes no `time`. Call `set_time` first.")
        for name in ONLY_FOR_PRICES:
            if name in arguments and kind != PRICE_CHANGED:
                raise SandboxError(f"`{name}` belongs to an option's price. Give it to `set_price`.")
        data = {name: _arguments.cleaned(name, value) for name, value in arguments.items()}
        try:
            return self._apply({"type": kind, "data": data}, time)
        except SandboxError as error:
            raise _arguments.in_callers_names(error, {}) from None

    def _apply(self, fields: Mapping[str, Any], time: datetime | None = None) -> Snapshot:
        line = {**fields, "subject": self.id}
        if time is not None:
            line["time"] = time.isoformat()
        if str(line.get("type")).strip().lower() == OPENED:
            answer = self._open_with(line)
            self._time = time or self._time
            return Snapshot.from_json(answer)
        self._ensure_open(time)
        answer = self._process.send(line)
        self._has_changed = True
        if time is not None:
            self._time = max(time, self._time or time)
        return Snapshot.from_json(answer)

    def _open_with(self, line: dict[str, object]) -> bytes:
        """Whether an account that is open but unchanged can begin anew is for the sandbox to say."""
        if self._has_changed:
            raise SandboxError(ALREADY_OPEN, "rejected")
        line = {"id": uuid.uuid4().hex, **line}
        try:
            answer = self._process.send(line)
        except SandboxError as error:
            if self._opening is not None and error.code == "rejected":
                raise SandboxError(f"{error} {ALREADY_OPEN}", "rejected") from None
            raise
        self._token = _wire.decode(answer, _Opened).token
        self._opening = line
        return answer


class Playback:
    """The lines of a recording that are still to be played. `SandboxAccount.load` makes one.

    As an iterator it plays one line at each step, and gives its snapshot.
    """

    def __init__(self, account: SandboxAccount, recording: Recording) -> None:
        self._account = account
        self._lines = deque(recording.lines)
        self._ends_at = recording.ends_at
        first = self._lines[0]
        if first.type == OPENED:
            next(self)
        else:
            account.set_time(first.time)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Snapshot:
        if not self._lines:
            raise StopIteration
        snapshot = self._apply(self._lines[0])
        self._lines.popleft()
        if self._lines:
            return snapshot
        # A replay ends by settling the options that were waiting for a closing price which did not come.
        return self._account._apply({"type": CHANGED}, self._ends_at)

    def play(self, *, until: Time | None = None) -> Snapshot:
        """Play the rest, or stop before the first line that is later than `until`."""
        last = self._ends_at if until is None else parse_time(until)
        while self._lines and self._lines[0].time <= last:
            next(self)
        return self._account.snapshot()

    def _apply(self, line: RecordedLine) -> Snapshot:
        try:
            return self._account._apply({**line.fields, "lenient": True}, line.time)
        except SandboxError as error:
            raise SandboxError(f"{line.location}: {error}", error.code) from None
