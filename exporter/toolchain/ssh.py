"""A shell on another machine, in a temporary folder there, through the system's ssh.

One connection serves all the work, so ssh asks for a password or about a host's key only once.
The remote command is just `sh`, so no login shell reads anything of ours. The folder goes when
the connection does, even if this process is killed.
"""

import contextlib
import shlex
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Self, cast

from doctor.exporter.errors import BoardError, MissingTool

_MARK = "doctor:"
_CONNECT_SECONDS = 15
_LOGIN_SECONDS = 300  # a person may have to type
_TRANSFER_SECONDS = 1800
_OPENING = f"""folder=$(mktemp -d "${{TMPDIR:-/tmp}}/doctor-XXXXXXXX") || exit 1
trap 'cd / && rm -rf "$folder"' EXIT; trap 'exit 1' HUP INT PIPE TERM
cd "$folder" && ulimit -c 0 && printf '\\n{_MARK}\\n' || exit 1"""


class RemoteShell:
    """Raises BoardError, with ssh's own words for the cause."""

    def __init__(self, host: str) -> None:
        if not host or host.startswith("-") or not host.isprintable() or " " in host:
            raise BoardError(f"--on takes USER@HOST, or a name from ~/.ssh/config, not {host!r}")
        if shutil.which("ssh") is None:
            raise MissingTool("ssh", "sudo apt install openssh-client")
        self.host = host
        self._has_logged_in = False

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            self._complaints = cleanup.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            # In our own process group, unlike other children: only there can it use the terminal.
            self._ssh = subprocess.Popen(
                ["ssh", "-T", "-o", f"ConnectTimeout={_CONNECT_SECONDS}", "--", self.host, "sh"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._complaints,
            )
            self._input = cast(IO[bytes], self._ssh.stdin)
            self._output = cast(IO[bytes], self._ssh.stdout)
            cleanup.callback(self._hang_up)
            with self._within(_LOGIN_SECONDS):
                self._say(_OPENING)
                self._reply()
            self._has_logged_in = True
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def run(
        self, command: Sequence[str], timeout: float = _TRANSFER_SECONDS
    ) -> subprocess.CompletedProcess[bytes]:
        """Each word of the command stays one word, whatever it holds."""
        sizes = '"$(wc -c <.out)" "$(wc -c <.err)"'
        with self._within(timeout):
            self._say(
                f"{shlex.join(command)} >.out 2>.err </dev/null; "
                f"echo {_MARK} $? {sizes}; cat .out .err"
            )
            status, out, err = map(int, self._reply())
            return subprocess.CompletedProcess(command, status, self._read(out), self._read(err))

    def put(self, file: Path, name: str) -> None:
        size = file.stat().st_size
        with self._within(_TRANSFER_SECONDS), file.open("rb") as source:
            # The shell reads ahead, so the bytes must wait until it has reached `head`.
            self._say(f"echo {_MARK}; head -c {size} >{shlex.quote(name)} || exit 1; echo {_MARK}")
            self._reply()
            shutil.copyfileobj(source, self._input)
            self._input.flush()
            self._reply()

    def _say(self, line: str) -> None:
        self._input.write(line.encode() + b"\n")
        self._input.flush()

    def _reply(self) -> list[str]:
        """The words after the next mark. A login script may print other lines."""
        for line in self._output:
            if line.startswith(_MARK.encode()):
                return line.decode().split()[1:]
        raise EOFError

    def _read(self, size: int) -> bytes:
        if len(data := self._output.read(size)) < size:
            raise EOFError
        return data

    @contextlib.contextmanager
    def _within(self, seconds: float) -> Iterator[None]:
        watchdog = threading.Timer(seconds, self._ssh.kill)
        watchdog.start()
        try:
            yield
        except (EOFError, BrokenPipeError):
            cause = self._last_words() or f"it closed, or gave no answer within {seconds:g} s"
            what = "lost the connection to" if self._has_logged_in else "cannot reach"
            raise BoardError(f"{what} {self.host}: {cause}") from None
        finally:
            watchdog.cancel()

    def _last_words(self) -> str:
        self._hang_up()
        self._complaints.seek(0)
        return " ".join(self._complaints.read().strip().splitlines()[-2:])

    def _hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._input.close()
        self._output.close()
        try:
            self._ssh.wait(5)
        except subprocess.TimeoutExpired:
            self._ssh.kill()
            self._ssh.wait()
