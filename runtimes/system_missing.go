package runtimes

import (
	"regexp"
	"slices"
	"strings"
)

// programNotFound matches what shells, and each language's way to start a process, say of a command that is not in PATH.
var programNotFound = regexp.MustCompile(`(?m)` + strings.Join([]string{
	`: ([\w.+-]+): (?:command )?not found$`,
	`in _execute_child\n.*\nFileNotFoundError: .*: (?:PosixPath\()?'([\w.+-]+)'`,
	`failed to execute (?:PosixPath\()?'([\w.+-]+)'`,
	`\bspawn(?:Sync)? ([\w.+-]+) ENOENT`,
	`Executable not found in \$PATH: "([\w.+-]+)"`,
	`exec: "([\w.+-]+)": executable file not found`,
	`env: ['‘]([\w.+-]+)['’]: No such file`,
	`make(?:\[\d+\])?: ([\w.+-]+): No such file`,
}, "|"))

func missingPrograms(stderr string) (commands []string) {
	for _, match := range programNotFound.FindAllStringSubmatch(stderr, 20) {
		commands = append(commands, strings.Join(match[1:], ""))
	}
	return commands
}

var libraryNotFound = regexp.MustCompile(`\b(lib[\w+.-]{1,60}): cannot open shared object file`)

// librarySets maps Python packages to all that they need. The loader names only the first missing library, so each would cost one install.
var librarySets = map[string][]string{
	"cv2":        {"libgl1", "libglib2.0-0t64"},
	"weasyprint": {"libpango-1.0-0", "libpangoft2-1.0-0", "libharfbuzz-subset0"},
}

// libraryPackages lists the libraries whose package is not named by Debian's rule.
var libraryPackages = map[string]string{
	"libglib-2.0": "libglib2.0-0t64", "libgobject-2.0": "libglib2.0-0t64", "libgio-2.0": "libglib2.0-0t64", "libgthread-2.0": "libglib2.0-0t64",
	"libatk-1.0": "libatk1.0-0t64", "libatk-bridge-2.0": "libatk-bridge2.0-0t64", "libatspi": "libatspi2.0-0t64",
	"libnss3": "libnss3", "libnspr4": "libnspr4", "libsndfile": "libsndfile1",
}

// MissingSystemPackages finds, in the standard error of a failed call, a missing command or shared library, and the Debian packages that supply it.
func MissingSystemPackages(stderr string) (lacking string, packages []string) {
	for _, command := range missingPrograms(stderr) {
		if name := packageOfCommand(command); name != "" {
			return command, []string{name}
		}
	}
	match := libraryNotFound.FindStringSubmatch(stderr)
	if match == nil {
		return "", nil
	}
	for user, set := range librarySets {
		if strings.Contains(stderr, "-packages/"+user+"/") {
			return match[1], slices.Clone(set)
		}
	}
	if name := packageOfLibrary(match[1]); name != "" {
		return match[1], []string{name}
	}
	return "", nil
}

// gpuLibrary matches libraries that no package would make usable, since a sandbox has no GPU.
var gpuLibrary = regexp.MustCompile(`^lib(?:cu(?:da|dnn|blas|fft|rand|sparse|solver|pti)|nccl|nv)`)

// packageOfLibrary follows Debian's rule: libfoo.so.1 is in libfoo1, and libfoo2.so.1 in libfoo2-1.
func packageOfLibrary(file string) string {
	stem, version, versioned := strings.Cut(file, ".so.")
	if name, known := libraryPackages[strings.TrimSuffix(stem, ".so")]; known {
		return name
	}
	if !versioned || gpuLibrary.MatchString(stem) {
		return ""
	}
	if strings.TrimRight(stem, "0123456789") != stem {
		stem += "-"
	}
	return strings.ToLower(strings.ReplaceAll(stem, "_", "-")) + version
}
