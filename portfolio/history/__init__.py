"""Questions about an account's past. `AccountHistory` asks them, and each other module answers one."""
