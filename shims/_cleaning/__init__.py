"""The commands `cache` and `clean`: showing what the caches hold, and deleting what no script needs.

A file is ours only if a mark (see `_usage`) claims it. Nothing else is ever deleted.

- `inventory`: the results that were found, as data.
- `survey`: finding them, in the folders that runs have used. `layouts` knows which files each kind of result has.
- `choice`: what stays, and why.
- `deletion`: deleting the rest, while other jobs may be starting.
- `display`: the text and the JSON.
- `commands`: the two commands.
"""
