"""Keeping app.log small while the app runs. Its older lines are in app.log.1 and app.log.2."""

from stardust_mcp.releases.models import Launch
from stardust_mcp.remote.shell import Script, sh

ROTATE_AT = 10 * 1024 * 1024

# dd passes on each read at once, and ends after `count` of them, so the file is opened anew at least every 4 MiB.
# A file ends with a whole line, since masking would miss half a secret. The app never meets a closed pipe.
_WRITE = r"""LC_ALL=C; export LC_ALL
while :; do
  case $(dd bs=16384 count=256 2>&1 >>app.log) in
    '0+0 records in'*) exit ;;
    *'records in'*) ;;
    *) cat >>app.log || cat >/dev/null; exit ;;
  esac
  [ "$(wc -c <app.log)" -ge @limit@ ] || continue
  if IFS= read -r rest; then printf '%s\n' "$rest"; else printf %s "$rest"; fi >>app.log
  mv -f app.log.1 app.log.2; mv -f app.log app.log.1; true >>app.log
done"""
# As logrotate's copytruncate. The copy is bounded, so that a huge log neither fills the disk nor holds up the check.
_COPY_AND_TRUNCATE = """(cd @home@ && [ -f app.log ] && [ ! -L app.log ] && [ -w app.log ] || exit
set -- $(ls -ln app.log)
[ "$5" -ge @limit@ ] || exit
if [ "$5" -gt @kept@ ]; then newest() { tail -c @kept@ app.log | tail -n +2; }; else newest() { cat app.log; }; fi
rm -f app.log.2; mv -f app.log.1 app.log.2
newest >app.log.1 && true >app.log) 2>/dev/null"""


def write() -> Script:
    """Appends its input to the app.log of the current folder, and loses no line."""
    return sh(_WRITE, limit=ROTATE_AT)


def rotate_if_large(launch: Launch) -> Script:
    """For an app that holds the file itself: the command runner's, or one that an earlier release started.

    `write` never lets a log grow this large.
    """
    return sh(_COPY_AND_TRUNCATE, home=launch.home, limit=2 * ROTATE_AT, kept=10 * ROTATE_AT)
