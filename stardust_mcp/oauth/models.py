"""What ties the toolkit's rows to ours."""

from django.db import models

from stardust_mcp.access.models import Token


class Registration(models.Model):
    """A client that has registered itself, until someone consents to it. The rate limit counts these."""

    application = models.OneToOneField("oauth2_provider.Application", models.CASCADE, primary_key=True)
    address = models.CharField(max_length=64)
    time = models.DateTimeField(auto_now_add=True, db_index=True)

    def __str__(self) -> str:
        return f"registration from {self.address}"


class Consent(models.Model):
    """A client may act as this token, which holds the rights."""

    token = models.OneToOneField(Token, models.CASCADE, primary_key=True)
    application = models.ForeignKey("oauth2_provider.Application", models.CASCADE, related_name="consents")
    code = models.OneToOneField("oauth2_provider.Grant", models.SET_NULL, null=True, help_text="Until it is used.")
    resource = models.TextField()

    def __str__(self) -> str:
        return f"consent for {self.token}"


class TokenPair(models.Model):
    """An access token and the refresh token that came with it. Each window of a client may hold its own."""

    access_token = models.OneToOneField(
        "oauth2_provider.AccessToken", models.CASCADE, primary_key=True, related_name="pair"
    )
    consent = models.ForeignKey(Consent, models.CASCADE, related_name="pairs")
    refresh_time = models.DateTimeField(null=True, help_text="When its refresh token was first used.")

    def __str__(self) -> str:
        return f"OAuth tokens {self.pk}"
