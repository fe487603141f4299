"""The admin's pages that span domains, and those for the models of Django and of the login lockout."""

from stardust_mcp.console.admin import approvals, audit, lockouts, receivers, switches, tokens, users

__all__ = ["approvals", "audit", "lockouts", "receivers", "switches", "tokens", "users"]
