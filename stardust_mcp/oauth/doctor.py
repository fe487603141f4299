"""What `doctor` says about OAuth."""

from typing import Literal
from urllib.parse import urlsplit

from django.conf import settings
from django.utils import timezone

from stardust_mcp.oauth.models import Consent
from stardust_mcp.oauth.redirects import LOOPBACK
from stardust_mcp.oauth.resource import resource_url


def oauth() -> tuple[Literal["ok", "warning", "failure"], str]:
    consents = Consent.objects.filter(token__enable=True).exclude(token__expire_time__lt=timezone.now())
    if not settings.STARDUST_OAUTH:
        if count := consents.count():
            return "warning", f"It is off (STARDUST_OAUTH), so {count} tokens that were made by consent cannot be used."
        return "ok", "It is off (STARDUST_OAUTH)."
    url = resource_url()
    if not settings.STARDUST_URL:
        return "ok", f"Clients on this machine sign in at {url}. Others need STARDUST_URL."
    if url.startswith("http://") and urlsplit(url).hostname not in LOOPBACK:
        return "failure", f"Clients refuse to sign in at {url}, which is not https. Change STARDUST_URL."
    if count := consents.exclude(resource=url).count():
        return "warning", f"{count} tokens were made by consent for another URL than {url}. Their clients must sign in."
    return "ok", f"Clients sign in at {url}."
