"""The libraries of the `wide` lane."""

import functools

from ... import support

needs = functools.partial(support.needs, wide=True)
