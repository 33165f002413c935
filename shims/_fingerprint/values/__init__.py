"""The rules for data: containers, the standard library's objects, and anything that pickles."""
