"""Background tasks: the loop that starts them, and the leases under which they run."""
