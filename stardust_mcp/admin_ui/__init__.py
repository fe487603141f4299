"""The admin's base classes and theme. Pages import them through `ui`."""
