"""`foliocast halt`, `resume` and `rules`."""

from collections.abc import Collection

from foliocast.commands.account_names import AccountNames, ChosenAccount, account_names, chosen_account, never_heard_of
from foliocast.commands.oversight_access import OversightSettings, opened
from foliocast.terminal import json_lines, oversight_view
from portfolio.orders.oversight import Oversight
from schemas import wire
from schemas.errors import CommandFailed, printable
from schemas.order_rules import HaltLevel


async def halt(settings: OversightSettings, level: HaltLevel, account: str | None) -> None:
    chosen = None if account is None else await chosen_account(settings, account)
    async with opened(settings, creates=True) as oversight:
        await oversight.halt(level, None if chosen is None else chosen.account_id)
        known = await oversight.account_ids()
        halts = await oversight.halts()
    if chosen is not None and not chosen.is_named and chosen.account_id not in known:
        raise CommandFailed(
            f"{never_heard_of(chosen.account_id, known, settings)}\n"
            "That id is halted all the same. If it is mistyped, the account that you mean is NOT halted."
        )
    names = await _names(settings, halts)
    print(*names.halt_lines(halts), sep="\n")
    print("Working orders stay open, and cancels pass. `foliocast resume` lifts the halt.")
    if not known:
        print(f"The database ({settings.database_name}) knows no account yet. Only gateways that use it are halted.")


async def resume(settings: OversightSettings, account: str | None) -> None:
    async with opened(settings) as oversight:
        before = await oversight.halts()
        chosen = await _known_account(oversight, settings, account, halted=before)
        if not any(before.values()):
            print("Nothing was halted.")
            return
        await oversight.resume(None if chosen is None else chosen.account_id)
        halts = await oversight.halts()
    if chosen is None:
        print("Trading is resumed.")
        return
    names = await account_names(settings)
    print(f"Trading is resumed in {printable(names.of_id(chosen.account_id))}.", *names.halt_lines(halts), sep="\n")


async def show_rules(settings: OversightSettings, account: str | None, *, clear: bool, as_json: bool) -> None:
    async with opened(settings) as oversight:
        halts = await oversight.halts()
        chosen = await _known_account(oversight, settings, account, halted=halts)
        rules = await oversight.rules()
        if chosen is not None:
            rules = {owner: stored for owner, stored in rules.items() if chosen.matches(owner)}
            halts = {halted: halt for halted, halt in halts.items() if halted in (None, chosen.account_id)}
        if clear:
            for owner in rules:
                await oversight.clear_rules(owner)
    if as_json:
        json_lines.print_line(wire.encode(oversight_view.restriction_fields({} if clear else rules, halts)))
        return
    names = await _names(settings, [*halts, *(owner.account_id for owner in rules)])
    named_rules = {owner._replace(account_id=names.of(owner)): stored for owner, stored in rules.items()}
    if clear:
        for owner, stored in named_rules.items():
            print(oversight_view.cleared_text(owner, stored))
        named_rules = {}
    print(*oversight_view.rule_lines(named_rules) or ["No rules are stored."], sep="\n")
    print(*names.halt_lines(halts) or ["Nothing is halted."], sep="\n")


async def _names(settings: OversightSettings, shown_ids: Collection[str | None]) -> AccountNames:
    """No backend is asked if no single account is shown, as after a halt of all."""
    return await account_names(settings) if any(shown_ids) else AccountNames({})


async def _known_account(
    oversight: Oversight, settings: OversightSettings, account: str | None, halted: Collection[str | None]
) -> ChosenAccount | None:
    """None without an `account`. An id that is `halted` counts as known, so that a mistyped halt can be lifted."""
    if account is None:
        return None
    chosen = await chosen_account(settings, account)
    known = await oversight.account_ids()
    if chosen.is_named or chosen.account_id in known or chosen.account_id in halted:
        return chosen
    raise CommandFailed(never_heard_of(chosen.account_id, known, settings))
