"""What the engine raises."""


class InputError(ValueError):
    """A call was refused and changed nothing. The message names the cause and the value.

    >>> import unsmear
    >>> try:
    ...     unsmear.Equalizer(constellation="pam2").process([0.9, -1.1], training=[1, 7])
    ... except InputError as error:
    ...     print("7" in str(error))
    True
    """


class SnapshotError(InputError):
    """The bytes are not a snapshot that this release can use.

    >>> import unsmear
    >>> unsmear.Equalizer.restore(b"hello")
    Traceback (most recent call last):
    unsmear.errors.SnapshotError: these 5 bytes are not an unsmear snapshot
    """
