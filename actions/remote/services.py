from actions.remote._tool import RemoteTool


class RemoteServices(RemoteTool):
    name = "remote_services"
