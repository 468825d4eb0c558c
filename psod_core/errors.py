"""The errors that users are meant to see. Each message is one line that says what to do."""


class InputError(ValueError):
    """Something is wrong with a photo, a prompt, an option or a data set that the user gave."""


class CheckpointError(InputError):
    """A checkpoint is missing, damaged, or doesn't fit its config."""


class DownloadError(OSError):
    """A pretrained file can't be fetched, or the copy on disk is damaged."""
