"""Scripts that a project's admin wrote, offered as typed actions."""
