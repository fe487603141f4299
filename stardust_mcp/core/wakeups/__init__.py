"""Tells a process when stored state has changed, whichever process or machine has changed it."""
