package runtimes

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ctrbox/internal/guest/layout"
	"ctrbox/runtimes/internal/patterns"
)

var bash = &Runtime{
	Name:       "bash",
	Language:   "bash",
	Aliases:    []string{"sh", "shell"},
	Extensions: []string{".sh", ".bash"},
	Recipe:     onSharedSteps(),
	Version:    []string{"bash", "--version"},
	Libraries:  []string{"jq", "curl", "git", "rg", "python3", "gcc", "make", "gawk", "bc", "file", "patch", "tree", "xxd", "zip", "xz"},
	Example:    "words=(warm and ready)\necho \"Bash: ${words[*]}\"\necho '{\"sum\": [1, 2, 3]}' | jq '.sum | add'\n",
	// Bash reads BASH_ENV before it opens its script, so the driver can wait there for the script to be written.
	Driver:    Driver{Argv: []string{"bash", layout.Call + "/main.sh"}, Env: []string{"BASH_ENV=" + layout.Drivers + "/bash/boot.sh"}},
	Prepare:   prepareBash,
	Missing:   missingCommand,
	Installer: apt,
	screening: patterns.Bash,
	wording:   wording{title: "Bash", installer: "apt for Bash"},
}

// installInShell finds a package manager's install command. It only leads to a note, so it need not parse the shell.
var installInShell = regexp.MustCompile(`(?:^|[;&|(]|\b(?:then|do)\s)\s*(?:\w+=\S*\s+|sudo\s+(?:-\S+\s+)*)*(?:python3?\s+-m\s+|uv\s+)?` +
	`(pip3?|uv|conda|npm|pnpm|yarn|bun|cargo|go|apt|apt-get)\s+(?:-\S+\s+)*(install|add|get|i)\s+([^;&|#]+)`)

// noRetries makes package managers give up at once, where they would retry for a minute.
var noRetries = []string{"npm_config_fetch_retries=0", "PIP_RETRIES=0", "UV_HTTP_RETRIES=0", "CARGO_NET_RETRY=0"}

// managerWords are in any script that runs one of those.
var managerWords = []string{"npm", "npx", "pip", "uv ", "cargo"}

// installVerbs are cheap to search for, and one is on every line that installInShell matches.
var installVerbs = []string{"install ", " add ", "go get ", "npm i ", "bun i "}

func prepareBash(call Call) Program {
	program := Program{Files: map[string][]byte{"main.sh": []byte(call.Source)}, Notes: shellInstallAdvice(call)}
	if !call.Registries && slices.ContainsFunc(managerWords, func(word string) bool { return strings.Contains(call.Source, word) }) {
		call.Env = slices.Concat(noRetries, call.Env)
	}
	findsItself := looksBesideItself(call.Source)
	if findsItself && call.Session {
		program.Notes = append(program.Notes, "A session's code is kept outside /workspace, so its own folder holds none of your files. Use relative paths.")
	}
	program.Request = request(call, "finds_itself="+strconv.FormatBool(findsItself))
	return program
}

// ownFolder matches the usual ways in which a script asks for its folder.
var ownFolder = regexp.MustCompile(`\bdirname\b.*(?:\$\{?0|BASH_SOURCE)|\$\{(?:0|BASH_SOURCE(?:\[0\])?)%/`)

func looksBesideItself(source string) bool {
	for _, word := range []string{"dirname", "%/"} {
		for line := range linesWith(source, word) {
			if ownFolder.MatchString(line) {
				return true
			}
		}
	}
	return false
}

func shellInstallAdvice(call Call) []string {
	for _, verb := range installVerbs {
		for line := range linesWith(call.Source, verb) {
			switch match := installInShell.FindStringSubmatch(line); {
			case match == nil, match[1] == "go" && match[3][0] == '.': // "go install ./..." needs no registry.
			case !call.Registries || match[1] == "conda" || apt.AnswersTo(match[1]):
				return installAdvice(match[1], match[3], call.Session)
			}
		}
	}
	return nil
}

var commandNotFound = regexp.MustCompile(`(?m): ([\w.+-]+): command not found$`)

// commandPackages maps commands to Debian packages with another name.
var commandPackages = map[string]string{
	"7z": "7zip", "convert": "imagemagick", "dig": "bind9-dnsutils", "dot": "graphviz", "envsubst": "gettext-base",
	"ffprobe": "ffmpeg", "go": "golang-go", "gpg": "gnupg", "gs": "ghostscript", "ip": "iproute2",
	"java": "default-jdk-headless", "javac": "default-jdk-headless", "lua": "lua5.4", "magick": "imagemagick",
	"nc": "netcat-openbsd", "netstat": "net-tools", "node": "nodejs", "pdftotext": "poppler-utils", "php": "php-cli",
	"ps": "procps", "psql": "postgresql-client", "rg": "ripgrep", "Rscript": "r-base-core", "ss": "iproute2",
	"tesseract": "tesseract-ocr", "xmllint": "libxml2-utils", "xz": "xz-utils", "column": "bsdextrautils",
	"hexdump": "bsdextrautils", "pdfinfo": "poppler-utils", "pdftoppm": "poppler-utils", "neato": "graphviz",
}

// selfNamedCommands are in the package of their own name. Any other unknown command is more likely a typo.
var selfNamedCommands = slices.Concat(shellTools, []string{
	"bats", "clang", "cmake", "cowsay", "dos2unix", "ffmpeg", "figlet", "g++", "gcc", "gdb", "gnuplot", "less", "lsof",
	"make", "pandoc", "parallel", "python3", "rsync", "ruby", "shellcheck", "socat", "sqlite3", "wget", "yq", "zsh", "zstd",
})

func missingCommand(stderr string) string {
	for _, match := range commandNotFound.FindAllStringSubmatch(stderr, -1) {
		if name := packageOfCommand(match[1]); name != "" {
			return name
		}
	}
	return ""
}

func packageOfCommand(command string) string {
	if slices.Contains(selfNamedCommands, command) {
		return command
	}
	return commandPackages[command]
}
