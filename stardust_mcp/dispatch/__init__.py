"""The steps of a call, whoever makes it, and the registry of actions."""
