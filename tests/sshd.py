"""A real sshd on loopback, with keys of its own, and an `ssh` command that trusts only those."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from tests.tools import needs

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin") or "sshd"
needs_sshd = needs("ssh", SSHD)


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running_sshd(folder):
    """Yields the folder to put first on PATH. The hosts are `board`, `stranger` and `off`.

    The board's temporary folders go to `folder/tmp`, and its login script prints a line.
    """
    for name in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-ted25519", "-N", "", "-f", folder / name], check=True)
    for name in ("bin", "tmp"):
        (folder / name).mkdir()
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    port = _free_port()
    _write_settings(folder, port)
    command = [SSHD, "-D", "-f", folder / "sshd_config", "-E", folder / "sshd.log"]
    with subprocess.Popen(command) as server, socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        _write_client(folder, port, unanswered.getsockname()[1])
        try:
            while not (folder / "sshd.pid").exists():
                assert server.poll() is None, (folder / "sshd.log").read_text()
                time.sleep(0.05)
            yield folder / "bin"
        finally:
            server.terminate()


def _write_settings(folder, port):
    (folder / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host_key
        PidFile {folder}/sshd.pid
        AuthorizedKeysFile {folder}/user_key.pub
        PasswordAuthentication no
        StrictModes no
        SetEnv TMPDIR={folder}/tmp
        ForceCommand printf Welcome; eval "$SSH_ORIGINAL_COMMAND"
    """)


def _write_client(folder, port, closed_port):
    (folder / "known_hosts").write_text(f"board {(folder / 'host_key.pub').read_text()}")
    (folder / "ssh_config").write_text(f"""
        Host board
            HostKeyAlias board
        Host off
            Port {closed_port}
        Host *
            HostName 127.0.0.1
            Port {port}
            User {getpass.getuser()}
            IdentityFile {folder}/user_key
            IdentitiesOnly yes
            UserKnownHostsFile {folder}/known_hosts
            GlobalKnownHostsFile /dev/null
            BatchMode yes
    """)
    ssh = folder / "bin/ssh"
    ssh.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/ssh_config "$@"\n')
    ssh.chmod(0o755)
