"""One shim for each library. Names in here are part of the stored format, not of the API."""
