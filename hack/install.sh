#!/bin/sh
# Installs ctrbox and makes it ready for use. Run it from a checkout, an unpacked archive, or an installation.
set -eu
umask 022

usage() {
	cat <<'USAGE'
usage: install.sh [OPTION]...
  --prefix DIR     where the files go; default /usr/local
  --images LIST    the images to build, such as python,bash; default every language;
                   none leaves out `ctrbox setup`, and so the offer of ~/ctrbox too
  --claude WHICH   register with code, desktop, both or none; default those that are installed
  --no-share       do not offer ~/ctrbox to sessions
  --no-service     make no group and no systemd unit
  --files-only     only copy, or remove, the files
  --uninstall      remove ctrbox
  --yes            answer yes to every question but the one on the registries
USAGE
}

fail() {
	printf 'install.sh: %s\n' "$*" >&2
	exit 1
}

say() { printf '%s\n' "$*"; }

# ask QUESTION: without a terminal or --yes, the answer is no.
ask() {
	! $yes || return 0
	[ -t 0 ] || return 1
	printf '%s [y/N] ' "$1"
	read -r answer
	case $answer in [yY] | [yY][eE][sS]) ;; *) return 1 ;; esac
}

as_root() { sh -c "$sudo_script" as-root.sh "$@"; }

# as_user runs a command as the person who started this, also where that was through sudo.
as_user() {
	if [ "$user" = "$(id -un)" ]; then
		"$@"
	elif $linux; then
		runuser -u "$user" -- env HOME="$home" "$@"
	else
		sudo --set-home -u "$user" "$@"
	fi
}

# in_prefix runs a command, as root only if the prefix needs that.
in_prefix() {
	existing=$prefix
	while [ ! -e "$existing" ]; do existing=$(dirname "$existing"); done
	if [ -w "$existing" ] && { [ ! -e "$ctrbox" ] || [ -w "$ctrbox" ]; }; then "$@"; else as_root "$@"; fi
}

has_systemd() { $service && [ -d /run/systemd/system ]; }

from_deb() { [ "$prefix" = /usr ] && dpkg-query --search "$ctrbox" >/dev/null 2>&1; }

copy_files() {
	[ "$tree" != "$(cd "$prefix" 2>/dev/null && pwd -P)" ] || return 0
	! from_deb || fail "the .deb owns $ctrbox; upgrade it with apt, or choose another --prefix"
	# Each file arrives by a rename, so a running ctrbox keeps its old one.
	# shellcheck disable=SC2016 # The inner shell expands these.
	in_prefix sh -euc '
		umask 022
		cd "$1"
		find . -type f | while read -r file; do
			mkdir -p "$2/${file%/*}"
			case $file in
			*.service) PREFIX=$2 awk "sub(/^ExecStart=\/usr\/bin\/ctrbox/, \"\") { printf \"ExecStart=\\\"%s/bin/ctrbox\\\"\", ENVIRON[\"PREFIX\"] } 1" "$file" ;;
			*) cat "$file" ;;
			esac >"$2/$file.new"
			if [ -x "$file" ]; then chmod 755 "$2/$file.new"; fi
			mv -f "$2/$file.new" "$2/$file"
		done' sh "$tree" "$prefix"
	say "Installed $("$ctrbox" --version) as $ctrbox"
}

remove_files() {
	if from_deb; then
		as_root dpkg "$1" ctrbox
		return
	fi
	in_prefix rm -rf "$ctrbox" "$unit" "$prefix/libexec/ctrbox" "$prefix/share/ctrbox" "$prefix/share/doc/ctrbox" \
		"$prefix/share/bash-completion/completions/ctrbox" "$prefix/share/zsh/site-functions/_ctrbox" \
		"$prefix/share/fish/vendor_completions.d/ctrbox.fish"
	say "Removed ctrbox from $prefix"
}

# absent COMMAND:PACKAGE...: prints the packages whose command is missing.
absent() {
	for pair; do
		command -v "${pair%:*}" >/dev/null || printf ' %s' "${pair#*:}"
	done
}

# mmdebstrap is only for hosts that reach no image registry, so the install goes on without it.
install_dependencies() {
	missing=$(absent runc:runc mkfs.ext4:e2fsprogs "mmdebstrap:mmdebstrap debian-archive-keyring")
	if [ -n "$missing" ] && command -v apt-get >/dev/null && ! from_deb; then
		as_root apt-get update -qq || true
		# shellcheck disable=SC2086 # The list is split into words.
		as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 $missing || true
	fi
	missing=$(absent runc:runc mkfs.ext4:e2fsprogs)
	[ -z "$missing" ] || fail "install these packages, then try again:$missing"
}

# Root runs the unit's program, so nobody else may be able to replace it.
only_root_writes() {
	path=$(readlink -f "$1")
	while [ -z "$(find "$path" -prune \( ! -user root -o -perm -002 \))" ]; do
		[ "$path" != / ] || return 0
		path=$(dirname "$path")
	done
	return 1
}

start_service() {
	only_root_writes "$ctrbox" || fail "others than root can replace $ctrbox, so no service may run it; use the default prefix, or --no-service"
	getent group ctrbox >/dev/null || as_root groupadd --system ctrbox
	[ "$user" = root ] || as_root usermod --append --groups ctrbox "$user"
	as_root systemctl --quiet enable "$unit"
	as_root systemctl restart ctrbox.service
	# A new group counts only from the next login. Until the daemon's next start, this lets the user in without one.
	[ ! -S /run/ctrbox/ctrbox.sock ] || as_root chown "$user" /run/ctrbox/ctrbox.sock
}

register() {
	desktop_folder=${XDG_CONFIG_HOME:-$home/.config}/Claude
	$linux || desktop_folder="$home/Library/Application Support/Claude"
	if [ "$claude" = code ] || [ "$claude" = both ] ||
		{ [ -z "$claude" ] && { [ -e "${CLAUDE_CONFIG_DIR:-$home}/.claude.json" ] || command -v claude >/dev/null; }; }; then
		as_user "$ctrbox" register claude-code
	fi
	if [ "$claude" = desktop ] || [ "$claude" = both ] || { [ -z "$claude" ] && [ -d "$desktop_folder" ]; }; then
		if [ -t 0 ] && ! $yes; then
			printf 'Claude Desktop can undo its registration while it runs. Quit it, then press Enter. '
			read -r _
		fi
		as_user "$ctrbox" register claude-desktop
	fi
}

# set_up RUNNER: offers the folder and builds the images, on a Mac in a virtual machine.
set_up() {
	[ "$images" != none ] || return 0
	flags=
	! $yes || flags=--yes
	$share || flags="$flags --no-share"
	# shellcheck disable=SC2046,SC2086 # The lists are split into words.
	"$1" "$ctrbox" setup $flags $(say "$images" | tr , ' ')
}

install_all() {
	afterword=
	if $files_only; then
		copy_files
		return
	fi
	if $linux; then
		install_dependencies
		copy_files
		set_up as_root
		if has_systemd; then
			start_service
		elif [ "$user" != root ]; then
			afterword="No service was set up. For others than root, start one: sudo $ctrbox serve --listen unix:///run/ctrbox/ctrbox.sock"
		fi
	else
		copy_files
		set_up as_user
	fi
	register
	say "ctrbox is ready. Try: $ctrbox run -l python -c 'print(6 * 7)'"
	[ -z "$afterword" ] || say "$afterword"
}

uninstall_all() {
	[ -e "$ctrbox" ] || fail "there is no $ctrbox; name the installation with --prefix"
	ours=false removal=--remove
	if has_systemd && [ "$(readlink -f "$(systemctl show --value --property FragmentPath ctrbox.service)")" = "$(readlink -f "$unit")" ]; then
		ours=true
		as_root systemctl stop ctrbox.service
	fi
	if ! $files_only; then
		if ask "Also delete every session with its files, the images, the audit log and the configuration?"; then
			if $linux; then as_root "$ctrbox" reset --yes; else as_user "$ctrbox" reset --yes; fi ||
				fail "ctrbox is still installed; correct that, and try again"
			removal=--purge
		fi
		as_user "$ctrbox" register claude-code --remove || true
		as_user "$ctrbox" register claude-desktop --remove || true
	fi
	! $ours || from_deb || as_root systemctl --quiet disable ctrbox.service
	remove_files $removal
	if $ours && [ $removal = --purge ]; then
		as_root rm -rf /etc/ctrbox /run/ctrbox
		# The kernel refuses this while another state folder has a group below it.
		as_root rmdir /sys/fs/cgroup/ctrbox /sys/fs/cgroup/*/ctrbox 2>/dev/null || true
		! getent group ctrbox >/dev/null || as_root groupdel ctrbox
	fi
	! $ours || as_root systemctl daemon-reload
}

read_options() {
	while [ $# -gt 0 ]; do
		case $1 in
		--prefix | --images | --claude)
			[ -n "${2-}" ] || fail "$1 needs a value; see --help"
			case $1 in --prefix) prefix=$2 ;; --images) images=$2 ;; --claude) claude=$2 ;; esac
			shift
			;;
		--no-share) share=false ;;
		--no-service) service=false ;;
		--files-only) files_only=true ;;
		--uninstall) action=uninstall_all ;;
		--yes | -y) yes=true ;;
		--help | -h) usage && exit ;;
		*) fail "$1 is no option; see --help" ;;
		esac
		shift
	done
	case $claude in "" | code | desktop | both | none) ;; *) fail "--claude takes code, desktop, both or none" ;; esac
	case $images in *[!a-z0-9,]* | -*) fail "--images takes names with commas between, such as python,bash" ;; esac
	case $prefix in
	*[\"\\\$%[:cntrl:]]*) fail "a systemd unit cannot name a prefix with a quote, \\, \$ or %; choose another" ;;
	/*) prefix=${prefix%/} ;;
	*) fail "the prefix must start with /; write it in full" ;;
	esac
}

here=$(dirname "$(readlink -f "$0")")
tree=$(cd "$here/../.." && pwd -P)
# Uninstalling removes the file before its last use.
sudo_script=$(cat "$here/as-root.sh")
prefix=${PREFIX:-/usr/local} images='' claude='' share=true service=true files_only=false yes=false action=install_all
# Only an archive has this link at its top. Any other tree is an installation, and its own prefix.
[ -e "$here/../go.mod" ] || [ -L "$tree/install.sh" ] || prefix=$tree
read_options "$@"

linux=true user=$(id -un) home=${HOME-}
[ "$(uname)" = Linux ] || linux=false
PATH=$PATH:/usr/sbin:/sbin
if [ "$user" = root ] && [ "${SUDO_USER:-root}" != root ]; then
	user=$SUDO_USER
	if $linux; then home=$(getent passwd "$user" | cut -d: -f6); else home=/Users/$user; fi
fi
ctrbox=$prefix/bin/ctrbox unit=$prefix/lib/systemd/system/ctrbox.service

if [ -e "$here/../go.mod" ] && [ $action = install_all ]; then
	cd "$here/.."
	make --no-print-directory ready
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	tree=$scratch/tree
	if $linux; then hack/packaging/tree.sh linux bin "$tree"; else hack/packaging/tree.sh darwin bin "$tree" libexec/ctrbox/linux-*; fi
fi
cd /
$action
