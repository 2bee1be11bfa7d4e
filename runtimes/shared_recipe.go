package runtimes

import "slices"

// onSharedSteps returns a recipe that begins as all others do. So every image has the same everyday commands, and they are stored once.
func onSharedSteps(own ...Step) Recipe {
	return Recipe{Steps: slices.Concat([]Step{compilerStep, shellToolsStep, interpreterStep, uvStep}, own)}
}

var compilerStep = Step{
	Title: "C and C++ compilers",
	Apt:   []string{"gcc", "g++", "libc6-dev", "make", "pkg-config"},
}

var shellTools = []string{
	"jq", "curl", "git", "ripgrep", "gawk", "bc", "file", "patch", "tree", "xxd", "bsdextrautils",
	"zip", "unzip", "xz-utils", "bzip2",
}

// shellToolsStep lets git use a repository whatever its owner, because a mounted folder keeps the host's owners.
// Git's check protects one user from another, and a sandbox has only one.
var shellToolsStep = Step{
	Title: "Shell tools and locales",
	Apt:   append([]string{"locales"}, shellTools...),
	Script: `git config --system safe.directory '*'
git config --system user.name sandbox
git config --system user.email sandbox@localhost
printf '%s.UTF-8 UTF-8\n' en_US en_GB de_DE es_ES fr_FR it_IT ja_JP pt_BR ru_RU zh_CN >>/etc/locale.gen
locale-gen`,
}

// interpreterStep includes the headers, for packages that build from source. It takes pip from venv's wheel:
// Debian's python3-pip would add libraries, which the installer would then prefer to the registry's.
// Debian's marker makes pip refuse to install outside a venv, to protect a system that is read-only here.
var interpreterStep = Step{
	Title: "Python",
	Apt:   []string{"python3", "python-is-python3", "python3-dev", "python3-venv"},
	Script: `dpkg-divert --quiet --local --rename --add /usr/lib/python3.*/EXTERNALLY-MANAGED
printf '[global]\ndisable-pip-version-check = true\n' >/etc/pip.conf
set -- /usr/share/python-wheels/pip-*.whl
python3 "$1/pip" install --quiet --no-index --no-cache-dir --root-user-action ignore "$1"`,
}

// uvStep tells uv to copy files. Its cache and the workspace are different mounts, so it cannot link them, and would warn.
var uvStep = Step{
	Title: "uv",
	Wheel: "uv==0.13.15",
	Script: `install -m 755 /ctrbox/call/wheel/uv-*.data/scripts/uv* /usr/local/bin
mkdir /etc/uv
printf 'link-mode = "copy"\npython-downloads = "never"\n' >/etc/uv/uv.toml`,
}
