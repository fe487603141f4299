"""Serves Django's synchronous stack over ASGI.

Django's own ASGI handler gives each request a thread, and so a database connection, for as long as it lasts, and
changes threads for each middleware. Here the event loop does all the waiting, for clients and for parked requests, and
a request takes a thread only while it has work to do.
"""
