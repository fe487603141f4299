from unittest import mock

from stardust_mcp.dispatch import registry


def preview_of(agent, name, /, **params):
    """What `preview_change` gives for the authorized call. The action itself does not run."""
    action, previews = registry.actions[name], []
    with mock.patch.object(type(action), "run", lambda _, call: previews.append(action.preview_change(call)) or {}):
        agent.invoke(name, **params)
    return previews[0]
