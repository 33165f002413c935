"""Answers for the user: what a fingerprint covers, where two fingerprints differ, and why a cache missed.

The answers come from the fingerprint's own graph, so they can't disagree with it. The graph is first turned into an
*outline*: plain data with digests in place of values, which can be saved and compared in a later process.

- outline.py: `Part` and `Problem`, and turning a graph into a list of parts.
- explanation.py: `shims.explain` and its `Explanation`, which is an outline with a list of problems.
- pickling.py: finding every part that won't pickle.
- losses.py: finding what an object's own pickle silently loses.
- render.py: an explanation as a screenful of text.
- diff.py: `shims.diff`, which compares two outlines.
- notes.py: what each run keeps on disk for `why`.
- why.py: reporting each step's hit or miss. last_run.py prints the reports after the fact.
- earlier.py: finding the same call in the notes of an earlier run.
- misses.py: the reason for a miss, by comparison with that call; and warning of needless misses.
- times.py: how long a step took last time, and the steps after it.
- operations.py: where the input dataset changed. sources.py says how its files did.
- status.py: the commands `list` and `doctor`.
- trials.py: turning one shim on in a process of its own, for `doctor` and `list --changes`.
"""
