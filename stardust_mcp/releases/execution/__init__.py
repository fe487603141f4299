"""Runs the steps of jobs in the worker."""
