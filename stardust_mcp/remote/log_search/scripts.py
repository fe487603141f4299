"""Shell code that narrows a log down on its node.

Each line that it prints is one of:

    POSITION:TEXT or POSITION-TEXT    a line of the log; the position is a line number or a byte offset
    #node ZONE HOST                   comes first
    #narrowed                         the glob is expanded only in the readable paths that it matches
    #lines NAME                       a log starts, with line numbers
    #bytes SIZE NAME                  a file starts, with offsets; it was SIZE bytes long when it was opened
    #old                              a file that was last written before `since`, and is not read
    #problem TEXT                     a file that was not read, or not to its end
    #sample FILE_ID BLOCK TEXT        the first whole line of a block of a large file
"""

from collections.abc import Mapping

from stardust_mcp.remote import confinement, log_files, logs
from stardust_mcp.remote.log_search.globs import Glob
from stardust_mcp.remote.log_search.query import Query
from stardust_mcp.remote.shell import Script, join, piped, sh
from stardust_mcp.remote.target import Target

# A private key spans lines, and is recognised by its first and last. So lines with these words always pass.
KEY_FENCE = "PRIVATE KEY"
MAX_FILES = 500

_BLOCK = 16384
_SAMPLES = 64
_LEAST_SAMPLED = 4 << 20  # bytes

_START = """LC_ALL=C; export LC_ALL
command -v grep >/dev/null || { echo 'grep is not installed' >&2; exit 127; }
narrow() { grep -a -E @options@ "$@"; [ $? -le 1 ] || echo 'grep failed' >&2; }
printf '#node %s %s\\n' "$(date +%z)" "$(uname -n)" """

# Calls `examine` once for each file, open on descriptor 7. A wildcard may pass through a link to a folder outside the
# readable paths: what it finds there is neither named nor counted.
_EACH_FILE = r"""wanted=$path seen=' ' files=0 stat_option=$(stat_format %d:%i:%s:%Y %d:%i:%z:%m)
exec 5>&1
problem() { printf '#problem %s: %s' "$path" "$1" | tr '\n' ' '; echo; }
visit() {
  path=$1
  [ -e "$path" ] || [ -L "$path" ] || return 0
  if [ -n "$wild" ] || [ "$path" != "$wanted" ]; then
    [ -z "$wild" ] || case $path/ in */../*) return ;; esac
    (allow "${path%/*}/") || return 0
    (allow "$path") || { problem 'it is a link that leads out of the readable paths'; return; }
    [ -f "$path" ] || return 0
  fi
  facts=$(stat -L $stat_option "$path" 2>&1) || { problem "$facts"; return; }
  id=${facts%:*:*} written=${facts##*:} size=${facts%:*}; size=${size##*:}
  case $seen in *" $id "*) return ;; esac
  seen="$seen$id "
  [ "$written" -ge @since@ ] || { echo '#old'; return; }
  [ $((files += 1)) -le @max_files@ ] || { problem 'it and further files are past the limit of '@max_files@; exit 0; }
  name=$path; case $name in *'
'*) name=$(printf %s "$name" | tr '\n' '?') ;; esac
  said=$({ @open@
    examine; } 2>&1 >&5) || said=${said:-it could not be read}
  [ -z "$said" ] || problem "$said"
}
visit_rotated() {
  for other in "$1".* "$1"-[0-9][0-9][0-9][0-9]* "${1%.*}"[-.]20[0-9][0-9][-0-9][0-9][0-9]*."${1##*.}"*; do
    plain=$other
    case $other in *.gz | *.bz2 | *.xz | *.zst | *.lz4 | *.Z) plain=${other%.*} ;; esac
    case $plain in "$1"*) stamp=${plain#"$1"} ;; *) stamp=${plain#"${1%.*}"}; stamp=${stamp%."${1##*.}"} ;; esac
    case $stamp in *[!-0-9._:T]*) ;; *) visit "$other" ;; esac
  done
}
set --; IFS=
@expand@
unset IFS
for each; do visit "$each"; done
for each; do case $each in *.gz | *.[0-9]) ;; *) visit_rotated "$each" ;; esac; done
exit 0"""

# grep is about ten times as fast for one word as for two. So where a file can be opened twice, the fences are sought
# by a second grep beside the first, and only a file that has one is searched again for both.
_SEARCH_FILE = r"""echo | grep -b '' >/dev/null 2>&1 && [ -d /proc/self/fd ] && quick=yes || quick=
skip() { [ "$blocks" = 0 ] || { dd bs=@block@ skip=$((blocks - 1)) count=1 >/dev/null 2>&1; read -r _; }; }
examine() {
  blocks=0
  for start in @starts@; do [ "${start%=*}" != "$id" ] || blocks=${start#*=}; done
  @detect@
  if [ -n "$format" ]; then
    printf '#lines %s\n' "$name"
    @unpack@ | no_holes | narrow -n @fences@
  elif [ -z "$quick" ] || [ "${magic#00}" != "$magic" ]; then
    printf '#lines %s\n' "$name"
    { skip; no_holes; } <&7 | narrow -n @fences@
  else
    printf '#bytes %s %s\n' $((size - blocks * @block@)) "$name"
    { skip; narrow -b; } <&7 | if { skip; grep -a -q -F @fence@; [ $? = 1 ]; } </proc/self/fd/7; then
      cat
    else
      cat >/dev/null
      { skip; narrow -b @fences@; } </proc/self/fd/7
    fi
  fi
}"""

# A file with a private key is always read from its start, since a later start might lie inside the key.
_SAMPLE_FILE = r"""examine() {
  [ "$size" -ge @least@ ] || return 0
  @detect@
  [ -z "$format" ] && [ "${magic#00}" = "$magic" ] || return 0
  grep -a -q -F @fence@ "$path"; [ $? = 1 ] || return 0
  step=$((size / @block@ / @samples@)) block=0 read_already=0
  while [ $(((block += step) * @block@)) -lt "$size" ]; do
    printf '#sample %s %s ' "$id" "$block"
    dd bs=@block@ skip=$((step - read_already)) count=1 <&7 2>/dev/null | sed -n 2p
    echo; read_already=1
  done
}"""


def search_files(target: Target, file: logs.File, query: Query, starts: Mapping[str, int]) -> Script:
    """`starts` has, by the id of a file, the block before which it holds nothing of interest."""
    examine = sh(
        _SEARCH_FILE,
        starts=[f"{file_id}={block}" for file_id, block in starts.items()],
        block=_BLOCK,
        detect=log_files.DETECT_FORMAT,
        unpack=log_files.UNPACK,
        fence=KEY_FENCE,
        fences=["-e", KEY_FENCE],
    )
    return _for_each_file(target, file, query, examine)


def sample_files(target: Target, file: logs.File, query: Query) -> Script:
    examine = sh(
        _SAMPLE_FILE,
        least=_LEAST_SAMPLED,
        block=_BLOCK,
        samples=_SAMPLES,
        fence=KEY_FENCE,
        detect=log_files.DETECT_FORMAT,
    )
    return _for_each_file(target, file, query, examine)


def search_journal(target: Target, unit: logs.Unit, query: Query) -> Script:
    period = [f"--{name}=@{moment}" for name, moment in _period(query)]
    return _search_output(query, logs.journal(target, unit, period))


def search_container(target: Target, container: logs.Container, query: Query) -> Script:
    period = [word for name, moment in _period(query) for word in (f"--{name}", str(moment))]
    exists, output = logs.container_output(target, container, ["--timestamps", *period])
    return join(exists, _search_output(query, output))


def _period(query: Query) -> list[tuple[str, int]]:
    """Lines are timed to the second, so `until` takes in the whole of its last one."""
    ends = {"since": query.since, "until": None if query.until is None else query.until + 1}
    return [(name, max(moment, 1)) for name, moment in ends.items() if moment is not None]


def _search_output(query: Query, source: Script) -> Script:
    return join(_start(query), sh("echo '#lines '"), piped(source, sh("narrow -n -e @fence@", fence=KEY_FENCE)))


def _start(query: Query) -> Script:
    options = [word for term in query.grep.terms or ["^"] for word in ("-e", term)]
    options += ["-i"] * query.grep.ignore_case + ["-C", str(query.context)] * bool(query.context)
    return sh(_START, options=options)


def _for_each_file(target: Target, file: logs.File, query: Query, examine: Script) -> Script:
    guard = confinement.guard(target, file.path, confined=file.confined)
    whole = Glob.of(file.path) if file.glob else Glob(file.path)
    globs = whole.within(target.readable_paths) if file.confined else [whole]
    expand = join(
        sh("allow @base@", base=whole.base) if globs == [whole] else sh("echo '#narrowed'"),
        *(sh('rest=@rest@; set -- "$@" @base@$rest', base=each.base, rest=each.rest) for each in globs),
    )
    each_file = sh(_EACH_FILE, since=query.since or 0, max_files=MAX_FILES, open=confinement.OPEN_FILE, expand=expand)
    return join(guard, _start(query), examine, sh("wild=@rest@", rest=whole.rest), each_file)
