"""Which log of a node a call names."""

from stardust_mcp.fleet.public import ContainerLog, FileLog, UnitLog
from stardust_mcp.sdk import Call, InvalidParams, Level


def log_source(call: Call, *, glob: bool = False) -> UnitLog | FileLog | ContainerLog:
    match [(name, call.params[name]) for name in ("unit", "path", "container") if call.params.get(name)]:
        case [("unit", unit)]:
            return UnitLog(unit)
        case [("path", path)]:
            return FileLog(path, confined=call.auth.level < Level.SHELL, glob=glob)
        case [("container", container)]:
            return ContainerLog(container)
        case _:
            message = "Give exactly one of unit, path and container. get_resource lists a node's readable_paths."
            raise InvalidParams(message, field="unit")
