"""Nodes from the files in which people list their hosts already."""
