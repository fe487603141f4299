"""Only those of allauth's routes that we offer: no sign-up, e-mail or password reset."""

from allauth.mfa.base import views as mfa
from django.urls import include, path

from stardust_mcp.signin.login import LoginView

urlpatterns = [
    path("admin/login/", LoginView.as_view(), name="account_login"),  # in place of Django's, at the same path
    path("accounts/sso/", include("stardust_mcp.signin.sso.urls")),
    path("accounts/2fa/authenticate/", mfa.authenticate, name="mfa_authenticate"),
]
