"""The admin pages and the commands that span domains."""
