from actions.remote._tool import RemoteTool


class RemoteDocker(RemoteTool):
    name = "remote_docker"
