"""Who uses which cached result. Runs write this down, and `_cleaning` reads it.

One rule connects the two modules: *a script needs a result if it has used that result since its last complete run
began.* So the results of a later run that failed, or that is still going, are needed too.

- `marks`: a small file beside a result, for each script that uses the result. The file's time is that of the last use.
- `runs`: in SHIMS_CACHE, when each script's runs began, which of them were complete, and which are still going.

All this is bookkeeping: trouble with a folder is no error, and no hit or miss depends on any of it.
"""
