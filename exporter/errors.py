"""What can go wrong between fixed.onnx and a finished run. Each message is one line."""


class ExporterError(Exception):
    """Base of every error that this package raises."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.log = log


class SettingsError(ExporterError):
    """The user's name, board, state or recipe cannot be used with this model."""


class ExportFailed(ExporterError):
    """Aidge refused the model, died, ran out of time or declared another interface.

    `stage` is "start", "import", "export", "interface" or "timeout".
    """

    def __init__(self, stage: str, message: str, log: str = "", signal: int | None = None) -> None:
        super().__init__(message, log)
        self.stage = stage
        self.signal = signal


class MissingTool(ExporterError):
    """A compiler, make or the emulator is not installed."""

    def __init__(self, tool: str, install: str) -> None:
        super().__init__(f"{tool} was not found; install it with: {install}")
        self.tool = tool
        self.install = install


class BuildFailed(ExporterError):
    """The generated sources do not compile or link."""


class RunFailed(ExporterError):
    """The compiled program crashed, ran out of time or refused its input."""

    def __init__(self, message: str, log: str = "", signal: int | None = None) -> None:
        super().__init__(message, log)
        self.signal = signal
