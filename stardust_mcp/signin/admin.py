"""allauth's own model pages are not offered: they show secrets, and would attach an identity or a factor to anyone."""

from django.apps import apps
from django.contrib import admin

for model in apps.get_models():
    if model.__module__.startswith("allauth.") and admin.site.is_registered(model):
        admin.site.unregister(model)
