"""`File`, its checksums, and finding it again from a pickle."""

from .file import _itself as _itself  # pickles name it here
