# shellcheck shell=sh
# Sourced by the scripts that write a release's archives, so that one commit always gives the same bytes. dpkg-deb reads the variable too.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

# pack TAR_ARGUMENT... creates an archive.
pack() { tar -c --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner "$@"; }
