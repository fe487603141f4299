"""Shell code that reads a log file in any state that logrotate leaves it in."""

from stardust_mcp.remote import confinement
from stardust_mcp.remote.shell import Script, join, sh
from stardust_mcp.remote.target import Target

# Sets $format to the program that unpacks the file, if any.
# The format is told by the first bytes, since logrotate names the file .gz whatever its compresscmd is.
# After copytruncate, a writer that does not append leaves a hole of NULs before its next line.
DETECT_FORMAT = sh(r"""magic=$(od -An -tx1 -N7 <"$path" | tr -d ' \n')
case $magic in
  1f8b* | 1f9d*) format=gzip ;;
  425a683?3141* | 425a683?1772*) format=bzip2 ;;
  fd377a585a00*) format=xz ;;
  28b52ffd* | 502a4d18*) format=zstd ;;
  04224d18*) format=lz4 ;;
  *) format= ;;
esac
no_holes() { tr -d '\000'; }
[ -z "$format" ] || command -v $format >/dev/null || fail "it is compressed with $format, which this node lacks"
""")
UNPACK = sh(
    """{ $format -dc <&7 ||
  echo 'The file could not be read to its end: it is damaged, or still being compressed.' >&2; }"""
)
_READ = """LC_ALL=C; export LC_ALL
@detect@
if [ -z "$format" ]; then
  { @plain@; } <&7
else
  @unpack@ | no_holes | @keep@
fi"""


def script(target: Target, path: str, *, confined: bool, count: int, narrow: Script | None) -> Script:
    """Prints what the filter `narrow` lets through or, without one, the last `count` lines."""
    keep = narrow or sh("tail -n @count@", count=count)
    plain = sh("no_holes | @keep@" if narrow else "@keep@ | no_holes", keep=keep)  # on a file, tail skips to the end
    read = sh(_READ, detect=DETECT_FORMAT, unpack=UNPACK, plain=plain, keep=keep)
    return join(confinement.open_file(target, path, confined=confined), read)
