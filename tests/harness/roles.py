"""One nats-server with the users and permissions of examples/cluster/users.conf."""

import signal

from tests.harness.processes import ROOT, free_port, listening, nats_program
from tests.harness.waiting import until

USERS = ROOT / "examples" / "cluster" / "users.conf"
PASSWORDS = {f"{role}_PASSWORD": "secret" for role in ("WORKER", "GATEWAY", "PAPER", "OPERATOR", "SUBSCRIBER")}


class ExampleRoles:
    """The lines of the file that hold `without` are left out, until `allow_all`."""

    def __init__(self, rig, without=None):
        self._port = free_port()
        self._config = rig.folder / "roles.conf"
        self._write(without)
        self._process = rig.spawn(nats_program(), "-c", self._config, **PASSWORDS)

    async def up(self):
        await until(lambda: listening(self._port))
        return self

    def url_of(self, role):
        return f"nats://{role}:secret@127.0.0.1:{self._port}"

    @property
    def log(self):
        return self._process.log

    def allow_all(self):
        self._write(None)
        self._process.popen.send_signal(signal.SIGHUP)

    def _write(self, without):
        lines = [line for line in USERS.read_text().splitlines() if without is None or without not in line]
        store = self._config.with_name("roles-store")
        head = [f"listen: 127.0.0.1:{self._port}", f'jetstream {{store_dir: "{store}"}}']
        self._config.write_text("\n".join(head + lines))
