"""A private network of hosts, each in Linux namespaces of its own.

Nothing routes out of it, and it disappears with the processes that hold it.
"""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

# Administrators' tools are not on every user's path.
_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])


def program(name):
    return shutil.which(name, path=_PATH) or pytest.skip(f"needs the program {name}")


class Namespace:
    """`inside` is another's `enter`, to share its user namespace."""

    def __init__(self, *kinds, inside=()):
        user = () if inside else ("--user", "--map-root-user")
        # It lasts until its input closes, so that it cannot outlive the test's process.
        self._holder = subprocess.Popen(
            [*inside, program("unshare"), *user, *kinds, "sh", "-c", "echo ready; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if (line := self._holder.stdout.readline().strip()) != "ready":
            self.close()
            pytest.skip(f"namespaces cannot be made here: {line}")
        self.pid = self._holder.pid
        self.enter = [
            program("nsenter"),
            f"-t{self.pid}",
            "--user",
            "--preserve-credentials",
            *kinds,
        ]

    def within(self, folder):
        """What to put before a command, to run it in here and in that folder."""
        return [*self.enter, "env", "-C", str(folder)]

    def run(self, name, *arguments, text=None):
        command = [*self.enter, program(name), *map(str, arguments)]
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        if done.returncode and ("not supported" in done.stderr or "permi" in done.stderr):
            pytest.skip(f"{name} does not work here: {done.stderr.strip()}")
        assert not done.returncode, done.stderr
        return done.stdout

    def ip(self, *lines):
        self.run("ip", "-batch", "-", text="\n".join(lines))

    def close(self):
        self._holder.communicate()


class Host(Namespace):
    def __init__(self, network, name, number):
        super().__init__("--net", "--mount", "--uts", inside=network.switch.enter)
        self.name, self.ipv4, self.ipv6 = name, f"10.77.0.{number}", f"fd77::{number}"
        network.switch.ip(
            f"link add port{number} type veth peer name eth0 netns {self.pid}",
            f"link set port{number} master switch up",
        )
        self.ip("link set lo up", f"address add {self.ipv4}/24 dev eth0", "link set eth0 up")
        self.prefix = self.within(network.hosts_file.parent)
        self.run("hostname", name)
        self.run("mount", "--bind", network.hosts_file, "/etc/hosts")

    def enable_ipv6(self):
        if not Path("/proc/sys/net/ipv6").exists():
            pytest.skip("this system has no IPv6")
        self.ip(f"address add {self.ipv6}/64 dev eth0 nodad")

    def drop(self, percent=100):
        """Lose that share of the packets that reach or leave this host."""
        chance = "" if percent == 100 else f"numgen random mod 100 < {percent}"
        chains = (
            f"chain {hook} {{ type filter hook {hook} priority 0; "
            f'{way} "eth0" {chance} counter drop; }}'
            for hook, way in (("input", "iifname"), ("output", "oifname"))
        )
        self.run("nft", "-f", "-", text="table inet faults {\n" + "\n".join(chains) + "\n}\n")

    def heal(self):
        """Returns how many packets were lost."""
        words = self.run("nft", "list", "table", "inet", "faults").split()
        self.run("nft", "delete", "table", "inet", "faults")
        return sum(int(words[i + 1]) for i, word in enumerate(words) if word == "packets")


class Network:
    def __init__(self, folder):
        self.hosts_file = folder / ".hosts"
        self.hosts_file.write_text("127.0.0.1 localhost\n")
        self.switch = Namespace("--net")
        self._namespaces = [self.switch]
        self.switch.ip("link set lo up", "link add switch type bridge", "link set switch up")

    def host(self, name, listed=True):
        host = Host(self, name, len(self._namespaces))
        self._namespaces.append(host)
        if listed:
            self.list_name(name, host.ipv4)
        return host

    def list_name(self, name, address):
        with self.hosts_file.open("a") as file:
            file.write(f"{address} {name}\n")

    def close(self):
        """Ends whatever still runs on its hosts, too."""
        ours = _user_namespace(self.switch.pid)
        assert ours and ours != _user_namespace(os.getpid())
        for pid in psutil.pids():
            if _user_namespace(pid) == ours:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        for namespace in self._namespaces:
            namespace.close()


def _user_namespace(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/ns/user").readlink()
