from argparse import ArgumentParser
from typing import Any

from stardust_mcp.core import cli, secret_keys
from stardust_mcp.core.key_history import history
from stardust_mcp.key_rotation import digests
from stardust_mcp.key_rotation.rotation import rotate
from stardust_mcp.protocol.failures import Failed


class Command(cli.Command):
    help = "Replace the secret key, which encrypts the stored secrets and signs the audit."
    announces_key = False  # it looks for the others

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.subcommand(parser, "rotate", self.rotate)

    def rotate(self, **_: Any) -> None:
        """Make a new secret key and encrypt everything again. If it is interrupted, run it again.

        Where the key comes from the environment, put the new one in STARDUST_SECRET_KEY first, and the former one in
        STARDUST_OLD_SECRET_KEYS.
        """
        is_repeat = not secret_keys.is_in_home() and not history().unretired
        rotated = rotate(self.actor, self.say)
        if rotated.unreadable:
            raise Failed(
                f"No known key opens these values, which were left as they are: {'; '.join(rotated.unreadable)}. "
                "Add their key to STARDUST_OLD_SECRET_KEYS and run this again, or delete those rows. "
                "All others are under the new key."
            )
        self.say(f"Done: {rotated.rewritten} values were encrypted again, and none is left under a former key.")
        if digests.still_by_former_key().exists():
            self.say("Approvals and jobs are open, and stay valid. Digests change to the new key once none is.")
        if secret_keys.keyring().old:
            self.say("Now remove STARDUST_OLD_SECRET_KEYS. Keep the former key as long as the backups made with it.")
        if is_repeat:
            self.say("This run replaced no key. Another rotation needs a new one in STARDUST_SECRET_KEY.")
        else:
            self.say("People must sign in again. Make a new backup: the former key still opens the earlier ones.")
