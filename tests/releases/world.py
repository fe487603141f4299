from django.utils import timezone

from stardust_mcp.catalog.models import App
from stardust_mcp.fleet.models import Node
from stardust_mcp.releases.models import DeploySet, History, Install, Job, Pipeline, Run, Version


def furnish(world):
    app, node = world[App], world[Node]
    folder = f"/dev/null/{world.mark}"  # cannot be made, should a worker ever take a job of this set
    deploy = DeploySet(name=f"{world.mark}-deploy", app=app, repository=folder, build_node=node, directory=folder)
    deploy.start_command = "true"
    deploy.save()
    world.add(deploy)
    old, new = (Version.objects.create(deploy=deploy, name=name, size=1, sha256=name * 64) for name in "12")
    installed = {"version": world.add(new), "previous_version": old, "installed_at": timezone.now()}
    world.add(Install.objects.create(deploy=deploy, node=node, **installed))
    world.add(History.objects.create(deploy=deploy, node=node, action="install", success=True, version=new.name))
    pipeline = world.add(Pipeline.objects.create(name=f"{world.mark}-pipeline", deploy=deploy, auto_deploy=True))
    for job in Job(kind=Job.Kind.BUILD), Run(kind=Job.Kind.PIPELINE, pipeline=pipeline):
        job.app, job.deploy, job.auth, job.status = app, deploy, world.auth, Job.Status.SUCCEEDED
        job.save()
        world.add(job)
