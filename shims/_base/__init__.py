"""What every layer needs: errors, switches, digests, the import hook, and where code lies."""
