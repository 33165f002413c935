"""Answers built on the fingerprint's own graph: what it covers, where two differ, and what won't pickle."""
