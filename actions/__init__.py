"""Actions, one to a file. Every file below this package is imported at start-up."""
