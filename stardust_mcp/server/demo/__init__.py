"""`serve --demo`: this machine as a node, a real app on it, and a token to try them with."""
