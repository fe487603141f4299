"""The record of every call and change, its seal, and its export."""
