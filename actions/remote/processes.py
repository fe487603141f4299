from actions.remote._tool import RemoteTool


class RemoteProcesses(RemoteTool):
    name = "remote_processes"
