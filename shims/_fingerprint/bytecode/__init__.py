"""Reading a code object. Nothing here looks at a live value."""
