"""Hosts on one machine: network namespaces on a bridge, which stands in a namespace of its own."""

import contextlib
import secrets
import subprocess


class Hosts(contextlib.ExitStack):
    def __init__(self, count):
        super().__init__()
        prefix = f"tdleaf-{secrets.token_hex(3)}"
        self.names = {host: f"{prefix}-{host}" for host in ["switch", *range(count)]}
        self.addresses = [f"10.77.0.{host + 1}" for host in range(count)]

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for host, name in self.names.items():
                subprocess.run(["ip", "netns", "add", name], check=True)
                stack.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)
                self.run(host, "ip link set lo up")
            self.run("switch", "ip link add switch up type bridge")
            for host, address in enumerate(self.addresses):
                self.run("switch", f"ip link add port{host} type veth peer name eth0 netns {self.names[host]}")
                self.run("switch", f"ip link set port{host} master switch up")
                self.run(host, f"ip address add {address}/24 dev eth0")
                self.run(host, "ip link set eth0 up")
            self.push(stack.pop_all())
        return self

    def on(self, host):
        """What to put before a command."""
        return ["ip", "netns", "exec", self.names[host]]

    def path(self, host):
        return f"/run/netns/{self.names[host]}"

    def run(self, host, command, text=None):
        subprocess.run([*self.on(host), *command.split()], input=text, text=True, check=True)

    @contextlib.contextmanager
    def dropping(self, host, source):
        """`host` and `source` lose each other's packets, as behind a firewall."""
        for one, other in ((host, source), (source, host)):
            rule = f"type filter hook input priority 0; ip saddr {self.addresses[other]} drop;"
            self.run(one, "nft -f -", f"table ip cut {{\n chain input {{\n {rule}\n }}\n}}\n")
        try:
            yield
        finally:
            for one in (host, source):
                self.run(one, "nft delete table ip cut")
