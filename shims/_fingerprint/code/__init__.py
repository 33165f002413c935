"""The rules for functions, classes and modules, and for the variables that they name."""
