from stardust_mcp.catalog.models import App
from stardust_mcp.configs import editing, published
from stardust_mcp.configs.models import Configuration
from stardust_mcp.configs.previews import Edit


def furnish(world):
    app = world[App]
    edits = [Edit(key="GREETING", value=f"{world.mark}-value"), Edit(key="DB_PASSWORD", value="a stored password")]
    editing.write(world.auth, app, edits, publish=True)
    editing.write(world.auth, app, [Edit(key="GREETING", value=f"{world.mark}-staged", scope="eu")])
    world.add(published.latest(app))
    world.add(Configuration.objects.get(pk=app.pk))
    world.values["configs"] = {"GREETING": "hello"}
    world.add(published.latest(app).change)
