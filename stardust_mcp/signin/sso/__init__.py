"""Single sign-on by OpenID Connect. django-allauth speaks the protocol; this package decides who gets in."""
