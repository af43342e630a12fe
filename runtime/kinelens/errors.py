"""What kinelens raises when the cause is the caller's to mend."""


class KinelensError(Exception):
    """Something outside the program is wrong; the message says what, and what to do."""

    def __reduce__(self) -> tuple[object, ...]:
        # Without __init__, which in a subclass may take something other than the finished message.
        return _with_message, (type(self), *self.args), vars(self)


def _with_message(kind: type[KinelensError], *message: object) -> KinelensError:
    return kind.__new__(kind, *message)


class UsageError(KinelensError, ValueError):
    """An argument has a value that cannot work."""


class MediaError(KinelensError):
    """An input cannot be read as a video or an image."""


class DataError(KinelensError):
    """Annotations, features or predictions cannot be used."""


class BundleError(KinelensError):
    """A bundle is missing, damaged, or cannot be made."""


class BackendError(KinelensError):
    """The device, back end or precision that was asked for is not available."""


class SkippedInputWarning(UserWarning):
    """One file among many could not be read, and was passed over."""


class DamagedVideoWarning(UserWarning):
    """Part of a video could not be read, so the result covers only the rest."""
