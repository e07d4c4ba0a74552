"""The services of a Compose file as plain processes on loopback, for where no container can run."""

import asyncio
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.harness.postgres_programs import find_programs
from tests.harness.processes import ROOT, Process, free_port, nats_program
from tests.harness.waiting import until


def image_steps(target):
    """The instructions of one stage of the Dockerfile, as pairs of a keyword and the rest."""
    text = (ROOT / "deploy" / "Dockerfile").read_text().replace("\\\n", "")
    [stage] = [
        stage for stage in re.split(r"^(?=FROM )", text, flags=re.M) if re.match(f"FROM .* AS {target}\n", stage)
    ]
    return re.findall(r"^([A-Z]+) (.*)", stage, re.M)


class Network:
    """Gives each port of a service a free one on loopback, and each volume a folder."""

    def __init__(self, services, folder, postgres_port):
        self.services = services
        self.folder = folder
        self._ports = {("postgres", 0, "5432"): postgres_port}

    def address(self, name, port, replica=0):
        key = name, replica, str(port)
        if key not in self._ports:
            self._ports[key] = free_port()
        return f"127.0.0.1:{self._ports[key]}"

    def containers(self, name):
        replicas = self.services[name].get("deploy", {}).get("replicas", 1)
        return [PlainContainer(self, name, replica) for replica in range(replicas)]


class PlainContainer:
    """One replica of a service. Only its addresses and paths differ from what the files say."""

    def __init__(self, network, name, replica):
        self._network = network
        self._name = name
        self._replica = replica
        self._service = network.services[name]
        self._steps = image_steps(self._service["build"]["target"]) if "build" in self._service else []
        self._paths = {}
        self.process = None
        for volume in self._service["volumes"]:
            source = network.folder / volume["source"]  # that of a bind mount is absolute
            source.mkdir(parents=True, exist_ok=True)
            self._paths[volume["target"]] = str(source)
        for keyword, rest in self._steps:
            if keyword == "COPY" and not rest.startswith("--from"):
                source, target = rest.split()
                copy = network.folder / Path(target).name
                copy.write_text(self._localized((ROOT / source).read_text()))
                self._paths[target] = str(copy)

    def start(self):
        [program] = shlex.split(dict(self._steps)["ENTRYPOINT"].strip("[]"))
        program = nats_program() if program == "nats-server" else program
        command = [program, *map(self._localized, self._service["command"])]
        log = self._network.folder / f"{self._name}-{self._replica}.log"
        self.process = Process(command, log, self._environ()).start()

    async def is_healthy(self):
        if self.process:
            assert self.process.popen.poll() is None, self.process.log
        kind, *command = self._service["healthcheck"]["test"]
        assert kind == "CMD"
        command = [self._localized(word) for word in command]
        check = await asyncio.to_thread(subprocess.run, command, env=self._environ(), capture_output=True)
        return check.returncode == 0

    async def until_healthy(self):
        """Each check is a process, so the first one waits until the server has said something."""
        await until(lambda: self.process.log, 60)
        await until(self.is_healthy, 60)

    def _environ(self):
        of_image = dict(rest.split("=") for keyword, rest in self._steps if keyword == "ENV")
        environ = {name: self._localized(value) for name, value in (of_image | self._service["environment"]).items()}
        environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), str(find_programs()), os.environ["PATH"]])
        libraries = find_programs().parent / "libraries"  # those that scripts/setup unpacked with PostgreSQL
        if self._name == "postgres" and libraries.exists():
            environ["LD_LIBRARY_PATH"] = str(libraries)
        return environ

    def _localized(self, text):
        if text.isdigit():  # a port as an argument of its own
            return self._network.address(self._name, text, self._replica).split(":")[1]
        hosts = "|".join([r"0\.0\.0\.0", r"127\.0\.0\.1", *self._network.services])
        text = re.sub(rf"\b({hosts}):(\d+)", self._address_of, text)
        for target, source in self._paths.items():
            text = text.replace(target, source)
        return text

    def _address_of(self, match):
        host, port = match.groups()
        if host in self._network.services:
            return self._network.address(host, port)
        return self._network.address(self._name, port, self._replica)
