"""Keys of the shapes that AMD and AlmaLinux have, made by GnuPG with its clock turned back."""

import subprocess
from calendar import timegm
from itertools import count


class Keyring:
    def __init__(self, home):
        self.home = home
        self.minutes = count()  # GnuPG refuses to use a key before it was made, even by a second

    def run(self, *arguments, year=None, data=None):
        clock = [f"--faked-system-time={timegm((year, 6, 1, 0, next(self.minutes), 0))}"] if year else []
        options = ["--homedir", self.home, "--batch", "--passphrase=", "--pinentry-mode=loopback", *clock]
        options.append("--allow-weak-key-signatures")
        return subprocess.run(
            ["gpg", *options, *arguments], input=data, capture_output=True, check=True
        ).stdout

    def new_key(self, name, usage, life, *, year, digest="SHA256"):
        self.run(f"--cert-digest-algo={digest}", "--quick-gen-key", name, "rsa2048", usage, life, year=year)
        return self.fingerprints(name)[0]

    def add_subkey(self, key, usage, life, *, year, digest="SHA256"):
        self.run(f"--cert-digest-algo={digest}", "--quick-add-key", key, "rsa2048", usage, life, year=year)
        return self.fingerprints(key)[-1]

    def fingerprints(self, name):
        lines = self.run("--with-colons", "--list-keys", name).decode().splitlines()
        return [line.split(":")[9] for line in lines if line.startswith("fpr:")]

    def export(self, *keys, armor=True):
        """With only the latest self-signatures."""
        return self.run(*["--armor"] * armor, "--export-options=export-minimal", "--export", *keys, year=2023)

    def revoke(self, key, *, subkey=False):
        answers = f"{'key 1' if subkey else ''}\nrevkey\ny\n1\n\ny\nsave\n"
        self.run("--command-fd=0", "--edit-key", key, data=answers.encode(), year=2023)

    def signer(self, key, *, year, digest="SHA512", mode="--detach-sign"):
        def sign(content):
            data = content.encode() if isinstance(content, str) else content
            return self.run(f"--local-user={key}!", f"--digest-algo={digest}", mode, data=data, year=year)

        return sign

    def close(self):
        subprocess.run(["gpgconf", "--homedir", self.home, "--kill", "all"], check=True)
