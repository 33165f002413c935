"""One module for each cache that uses the fingerprint."""
