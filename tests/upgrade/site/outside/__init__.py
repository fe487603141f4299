"""An app of somebody else, written against 0.1.0. It must never be adapted to a later release."""
