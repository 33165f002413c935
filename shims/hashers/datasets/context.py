"""What a step tells our other wrappers, when datasets calls those in the middle of the step.

datasets' own code lies between the step and the wrapper, so the message can't be passed as an argument.
"""

from __future__ import annotations

from contextvars import ContextVar

# The id of the dataset that a `filter` step is running on. datasets implements `filter` by calling `map` on that
# dataset, and the inner `map` must not become a second step.
filtered_dataset_id: ContextVar[int | None] = ContextVar("filtered_dataset_id", default=None)

# The name that the builder of `from_generator` is to give its folder, after "default-". None leaves that to datasets.
builder_folder_name: ContextVar[str | None] = ContextVar("builder_folder_name", default=None)
