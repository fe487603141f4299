import pytest

from stardust_mcp.jobs.models import Job
from tests.runbooks.writing import statuses, write
from tests.support.programs import eventually
from tests.support.server import Process


@pytest.mark.slow
def test_a_worker_killed_in_the_script_and_again_in_the_undo_starts_neither_twice(web, agent, journal):
    write(script=f"echo run >>{journal}; sleep 600", undo=f"echo undo >>{journal}; sleep 600")
    job_id = agent.invoke("runbook_fix", timeout=0)["job_id"]

    for word in ("run", "undo"):
        with Process("worker") as worker:
            eventually(lambda: word in journal.read_text())  # noqa: B023
            worker.process.kill()
            worker.process.wait()
        Job.objects.update(lease_until=None)  # spares the wait for the lease
    with Process("worker"):
        job = agent.invoke("job_get", job_id=job_id, timeout=120)

    assert (job["status"], statuses(job)) == ("rollback_failed", ["rollback_failed", "skipped", "skipped"])
    assert "not run a second time" in job["message"]
    assert journal.read_text().split() == ["run", "undo"]
