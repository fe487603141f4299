from django.urls import path

from stardust_mcp.signin.sso import views

urlpatterns = [
    path("login/", views.start, name="sso_start"),
    path("callback/", views.callback, name="sso_callback"),
]
