"""Deciding whether a cached result is still valid, and observing the computation when it is not.

A *step* is one cached call, such as a `map`. The rule: a step is skipped only if its code, the values that it can reach
and what it read are the same, and all that it did is still there or can be replayed exactly.

The code and values are known before the step runs, and make its *key*. What it reads and does shows only while it runs,
and goes into a *record*, which is stored beside the rows. Take this script::

    counts = Counter()
    def clean(row):
        stop_words = open("stop.txt").read().split()
        words = [word for word in row["text"].split() if word not in stop_words]
        counts.update(words)
        return {"words": words}
    ds = ds.map(clean)

First run
    The key covers the bytecode of `clean`, the empty `counts`, and `ds`. No record has that key, so this is a miss.
    While datasets computes, a watch sees "stop.txt" being opened, and snapshots from before and after show that
    `counts` was filled. The record gets the file's checksum. The counts are the user's data, so they go into a private
    file, which the record names.
Second run
    The key is the same, and "stop.txt" has the checksum in the record, so this is a hit. datasets loads the rows, and
    `counts` is filled from the private file. `clean` is never called.
After an edit of "stop.txt"
    The key is still the same, but the record is not valid, so this is a miss. The key now has two records, and going
    back to the old file would hit again.

Had `clean` changed something that can't be replayed, such as a tensor, the record would say so, and the step would run
each time with a warning.
"""
