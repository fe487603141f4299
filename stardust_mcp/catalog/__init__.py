"""Apps, their running instances, and the services that they provide."""
