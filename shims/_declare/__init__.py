"""The functions with which a shim says how objects are rebuilt, and when two behave alike."""
