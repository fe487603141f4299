from django.urls import reverse

from stardust_mcp.jobs.models import Job
from stardust_mcp.jobs.queue import wait_for
from tests.file_edits.hosts import PATH


def test_the_form_shows_the_diff_and_then_applies_it(web, admin_client, worker):
    url = reverse("admin:fleet_node_edit_file", args=[web.nodes[0].pk])
    typed = {"path": PATH, "tag": "web", "old": "workers 2\r\n", "new": "workers 8\r\n# <b>\r\n"}
    assert url in admin_client.get(reverse("admin:fleet_node_change", args=[web.nodes[0].pk])).text

    assert "does not occur" in admin_client.post(url, typed | {"old": "threads"}).text
    shown = admin_client.post(url, typed).text
    assert (shown.count("+# &lt;b&gt;"), "hunter2" in shown, web.contents()) == (3, False, web.originals)
    followed = admin_client.post(url, typed | {"apply": ""}, follow=True)

    job = wait_for(Job.objects.get(), 120)
    assert followed.redirect_chain == [(reverse("admin:releases_job_change", args=[job.pk]), 302)]
    assert (followed.status_code, job.status, job.actor_name) == (200, "succeeded", "admin")
    assert web.contents()[2] == "workers 8\n# <b>\npassword=hunter2-3\n"
