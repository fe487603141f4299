"""Projects, nodes, their probes, and the commands sent to them."""
