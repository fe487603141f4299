"""The shell code that runs on a target's node. Nothing here writes to the database."""
