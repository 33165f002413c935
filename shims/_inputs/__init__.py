"""A step runs again unless its code, the values it can reach, and what it read last time are all the same.

The first two are its key (`key`). `watch` notes the third while the step computes, and `changes` what it leaves
behind; a `record` holds both. `step` looks a step up and runs it, for whichever cache.
"""
