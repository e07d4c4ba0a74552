"""TLS certificates, made as the cluster example makes them."""

import subprocess

from tests.harness.processes import ROOT


def make_certificates(folder, *hosts):
    """The new folder that holds them. `hosts` are such as `DNS:localhost`, and are loopback's by default."""
    command = [ROOT / "examples" / "cluster" / "make-certs", ",".join(hosts)]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "certs"
