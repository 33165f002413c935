"""The built-in rules for data. Each splits an object into `graph.Parts`; the rules for code are in `code`.

In reading order:

- `objects`: the default rule, which follows an object's own pickle methods.
- `containers`: scalars, buffers, lists, tuples, dicts and sets.
- `scalars`: one digest for a long run of scalars.
- `tables`: one node for many small objects, hashed column by column.
- `layouts`: which types a table can read.
- `stdlib`: types of the standard library whose pickle fails, is noisy or is incomplete; also `shims.File`.
- `running`: caches, generators, counters and pools, which are in the middle of their work.
- `sqlite`: connections and cursors, and all else that the core knows of SQLite.

A rule is registered when its module is imported, so a new module must be added to the imports of `plans`.
"""
