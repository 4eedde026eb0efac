"""The exceptions that blockfit raises."""


class Error(Exception):
    """The base of blockfit's exceptions."""


class InputError(Error, ValueError):
    """A model, option or file is wrong. The command line exits with 2."""


class ResourceError(Error, OSError):
    """A device, the network or the disk failed. The command line exits with 3."""
