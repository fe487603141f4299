"""Running the platform: serve, the first run, health, doctor and the demo."""
