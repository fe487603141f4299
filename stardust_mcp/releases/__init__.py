"""Deploy sets, their versions, the jobs that build and install them, and pipelines."""
