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

These words are used throughout the package:

- The *driver* is the process that called the step. With ``num_proc``, *workers* compute the rows, and each part that a
  worker is given is a *shard*. Without workers, the driver computes a single shard.
- A step's *values* are the objects that its function and arguments can reach, such as `counts`.
- To *replay* a change, or to *put it back*, is to make it again on a hit.
- A *lazy load* is a value that was unset, that the first call of the function set, and that later calls left alone, as
  in ``model = model or load()``. A hit usually leaves it unset. `changes` has the exact rule.
- *The cache* is the library that stores the result: datasets or joblib. SHIMS_CACHE is our own folder.

The files, in reading order. First the way of a step, and its key:

- `step`: one step of datasets, from the look-up to a hit or to a saved record. Start here.
- `record`: the stored format, and reading and writing it. `shapes` checks untrusted JSON.
- `outcome`: what a step tells `why`.
- `walks`: reading the code and values that a step reaches.
- `settings`: the process-wide settings, such as the time zone, that count in the key.
- `conditions`: values that count only if the step turns out to need them.
- `draws`: the global random generators.

The look-up, and a hit:

- `search`: the parts of a key, and which keys to try.
- `lookup`: which records of one key are still valid.
- `hit`: replaying the side effects of a skipped step.
- `if_loaded`: finding later results after a hit has left a lazy model unloaded.

A miss:

- `waiting`: one process computes, and the others wait for it.
- `job`: observing one computation, in the driver and in workers.
- `shard`: what one process knows of the shard that it computes.
- `checkpoints`: what a later run needs to go on with a shard that broke off. `piece_names` names its files.
- `finishing`: turning the provisional records of the shards into finished ones.
- `advice`: the warnings for a step that must run each time.

What a step reads and writes:

- `watch`: collects the inputs and outputs of one step in one process. `written` keeps the paths that it wrote.
- `watch_setup`: sets a watch up from hints in the step's code. `held` finds the paths that the code names.
- `hooks`: makes the process report what it does.
- `events`: what each such report means for a watch. `callers` tells whose code caused it.
- `listeners`: which watches are notified, when steps are nested or run on several threads.
- `skipped`: the paths that never count.
- `files`: the state of a file, and whether it has changed. `descriptors` lists the files that are open.
- `questions`: the inputs that aren't the contents of files, such as a folder's listing.

What a step changes in its values:

- `snapshot`: the objects that a step reaches, at one moment.
- `comparison`: finds and sorts the changes between snapshots. `fields` names the fields that differ.
- `changes`: decides which of those changes a hit replays, and applies them.
- `editables`: reads and sets the content of mutable objects.
- `streams`: files that the program had opened for writing before the step.
- `private`: stores the changes where only their owner can read them.

For joblib:

- `memo`: one call of a memoized function; the counterpart of `step`.
- `picked`: which item of a list of files such a call takes.
- `baselines`: lets such a call hit again, though it changes a value that is in its key.
"""
