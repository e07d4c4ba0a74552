"""An accounts file and its token files, changed as an operator would change them."""

import json

import aiohttp


class Desk:
    """The account NAME has the id `id-NAME`, and the token `NAME-token` in the file `NAME.token`."""

    def __init__(self, rig, *names):
        self._platform = rig.platform
        self.path = rig.folder / "accounts.toml"
        self.accounts = {}
        self.groups = {}
        for name in names:
            self.add(name)
        self.save()
        rig.variables["FOLIOCAST_CONFIG"] = self.path
        del rig.variables["TRADING_API_URL"], rig.variables["TRADING_TOKEN"]

    def token_file(self, name):
        return self.path.with_name(f"{name}.token")

    def add(self, name):
        self._platform.open_account(f"id-{name}", f"{name}-token")
        self.token_file(name).write_text(f"{name}-token\n")
        self.accounts[name] = {"url": self._platform.url, "token_file": f"{name}.token"}

    def add_group(self, name, *members):
        self.token_file(name).write_text(f"{name}-token\n")
        self.groups[name] = {"accounts": members, "token_file": f"{name}.token"}

    def save(self):
        lines = []
        for kind, tables in ("account", self.accounts), ("group", self.groups):
            for name, keys in tables.items():
                lines += [f"[[{kind}]]", f'name = "{name}"']
                lines += [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
        self.path.write_text("\n".join(lines))


async def is_refused(url, token):
    """Whether an HTTP gateway answers that token with 401."""
    async with aiohttp.request("POST", url, headers={"Authorization": f"Bearer {token}"}, json={}) as response:
        return response.status == 401
