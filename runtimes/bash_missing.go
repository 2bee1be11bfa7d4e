package runtimes

import (
	"regexp"
	"slices"
)

var commandNotFound = regexp.MustCompile(`(?m): ([\w.+-]+): command not found$`)

// commandPackages maps commands to Debian packages with another name.
var commandPackages = map[string]string{
	"7z": "7zip", "convert": "imagemagick", "dig": "bind9-dnsutils", "dot": "graphviz", "envsubst": "gettext-base",
	"ffprobe": "ffmpeg", "go": "golang-go", "gpg": "gnupg", "gs": "ghostscript", "ip": "iproute2",
	"java": "default-jdk-headless", "javac": "default-jdk-headless", "lua": "lua5.4", "magick": "imagemagick",
	"nc": "netcat-openbsd", "netstat": "net-tools", "node": "nodejs", "pdftotext": "poppler-utils", "php": "php-cli",
	"ps": "procps", "psql": "postgresql-client", "rg": "ripgrep", "Rscript": "r-base-core", "ss": "iproute2",
	"tesseract": "tesseract-ocr", "xmllint": "libxml2-utils", "xz": "xz-utils", "column": "bsdextrautils",
	"hexdump": "bsdextrautils",
}

// selfNamedCommands are in the package of their own name. Any other unknown command is more likely a typo.
var selfNamedCommands = slices.Concat(shellTools, []string{
	"bats", "clang", "cmake", "cowsay", "dos2unix", "ffmpeg", "figlet", "g++", "gcc", "gdb", "gnuplot", "less", "lsof",
	"make", "pandoc", "parallel", "python3", "rsync", "ruby", "shellcheck", "socat", "sqlite3", "wget", "yq", "zsh", "zstd",
})

func missingCommand(stderr string) string {
	for _, match := range commandNotFound.FindAllStringSubmatch(stderr, -1) {
		if slices.Contains(selfNamedCommands, match[1]) {
			return match[1]
		}
		if name := commandPackages[match[1]]; name != "" {
			return name
		}
	}
	return ""
}
