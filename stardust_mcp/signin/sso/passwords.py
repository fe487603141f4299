"""A password would let a person in after the provider has dropped them."""

from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError


class NoPasswordValidator:
    """A validator, because every form and command that sets a password runs those."""

    def validate(self, password: str, user: User | None = None) -> None:
        if user and user.pk and SocialAccount.objects.filter(user=user).exists():
            raise ValidationError(f"{user} uses single sign-on, and cannot have a password.", code="single_sign_on")

    def get_help_text(self) -> str:
        return "A user of single sign-on cannot have a password."
