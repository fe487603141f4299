"""Folders and files that outlive releases. They lie in shared/, and each release has a link in their place.

Nothing is moved under a running app: it would miss the file for a moment, and a database would lose its journal. So on
first use the link points the other way, from shared/ into the release that holds the files, until the app is stopped.
The file .to-move lists these as `RELEASE PATH`, and such a release is not pruned.
"""

from stardust_mcp.releases.models import Launch
from stardust_mcp.releases.node.layout import DISCARD
from stardust_mcp.remote.shell import Script, join, sh

# Links are relative, so that they hold in a container that mounts the directory elsewhere. But if shared/ is itself a
# link, no relative one leads back out of it.
_FUNCTIONS = r"""fail() { printf '%s\n' "$*" >&2; exit 1; }
link() { ln -s "$(printf '%s\n' "$1" | sed 's|[^/]*$||; s|[^/]*/|../|g')$2" "$1"; }
link_back() { link "$1" "$2" && { [ "$1" -ef "$2" ] || { rm "$1" && ln -s "$PWD/$2" "$1"; }; }; }
present() { [ -e "$1" ] || [ -L "$1" ]; }"""
_LINK = r"""cd @folder@ || exit
take() {
  printf '%s %s\n' "$release" "$path" >>.to-move && link_back "$shared" "$own" || exit
  printf '%s\n' "$shared takes what $own holds."
}
share() {
  release=$1 own=releases/$1/$path parent=$path
  [ ! "$own" -ef "$shared" ] || return 0
  while :; do
    if [ -L "releases/$release/$parent" ]; then
      case $(readlink "releases/$release/$parent") in ../*/shared/"$parent") return ;; esac
      fail "The shared path $entry is refused: $parent is a link in the release $release."
    fi
    case $parent in */*) parent=${parent%/*} ;; *) break ;; esac
  done
  mkdir -p "${own%/*}" "${shared%/*}" && chmod u+w "${own%/*}" || exit
  [ -e "$own" ] || { link "$own" "$shared" || exit; return; }
  if [ -d "$own" ]; then
    [ "$entry" != "$path" ] || fail "The shared path $entry is a folder in the release $release: write it as $entry/."
  else
    [ "$entry" = "$path" ] || fail "The shared path $entry is a file in the release $release: write it as $path."
  fi
  [ "$release" != @running@ ] || rmdir "$shared" 2>/dev/null
  if ! present "$shared"; then take
  elif [ "$release" != @running@ ]; then
    [ ! -L "releases/$release/.unshared" ] || rm "releases/$release/.unshared" || exit
    mkdir -p "releases/$release/.unshared" && aside=$(mktemp -d "releases/$release/.unshared/XXXXXX") || exit
    [ ! -d "$own" ] || chmod u+w "$own"
    mv "$own" "$aside/" && link "$own" "$shared" || exit
  elif [ -d "$own" ]; then
    fail "The shared path $entry exists twice: merge $PWD/$own into $PWD/$shared, and remove the first."
  elif [ "$own" -nt "$shared" ]; then  # the app saves it by renaming another file over the link
    mv -f "$shared" "$shared.replaced" && take || exit
  else
    fail "The shared path $entry exists twice: remove $PWD/$own or $PWD/$shared."
  fi
}
for entry in @paths@; do
  path=${entry%/} shared=shared/${entry%/}
  [ -z @running@ ] || [ ! -d releases/@running@ ] || share @running@
  share @release@
  [ "$entry" = "$path" ] || mkdir -p "$shared" || exit
done"""
# It can be cut short anywhere, and repeated. SQLite keeps its journal beside the real file.
# To another disk the files are copied under another name, so that no release ever sees a part of them.
_MOVE = r"""cd @folder@ 2>/dev/null && [ -f .to-move ] || exit 0
same_disk() { ln .to-move "$1.$$" 2>/dev/null && rm "$1.$$"; }
while read -r release path; do
  own=releases/$release/$path shared=shared/$path copy=shared/$path.being-moved moved=releases/$release/$path.was-moved
  [ -d "releases/$release" ] || continue
  if [ -e "$own" ] && [ ! -L "$own" ]; then
    if [ -L "$shared" ]; then [ "$shared" -ef "$own" ] || continue
    elif [ -e "$shared" ]; then fail "$PWD/$shared and $PWD/$own both exist."; fi
    if same_disk "$copy"; then
      rm -f "$shared" && mv "$own" "$shared" || { present "$shared" || link_back "$shared" "$own"; exit 1; }
    else
      [ ! -e "$moved" ] || fail "$PWD/$moved and $PWD/$own both exist."
      discard "$copy" && cp -pRP "$own" "$copy" && mv "$own" "$moved" || { discard "$copy"; exit 1; }
    fi
  fi
  [ ! -e "$moved" ] || [ ! -e "$copy" ] || { rm -f "$shared" && mv "$copy" "$shared"; } || exit
  for journal in -wal -shm -journal; do
    [ ! -f "$shared" ] || [ ! -f "$own$journal" ] || mv "$own$journal" "$shared$journal" || exit
  done
  present "$own" || link "$own" "$shared" || exit
  discard "$moved"
done <.to-move
rm .to-move"""


def link(launch: Launch, release: str, running: str) -> Script:
    """Makes `release` and `running`, which is what the app has now, see the same files. It can be repeated."""
    script = sh(_LINK, folder=launch.folder, paths=launch.shared_paths, release=release, running=running)
    return join(sh(_FUNCTIONS), script)


def move_out_of_releases(launch: Launch) -> Script:
    """Only for when no copy of the app runs."""
    return join(DISCARD, sh(_FUNCTIONS), sh(_MOVE, folder=launch.folder))
