package patterns

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// The destructive constructs.
const (
	removeRoot      = "rm -rf /"
	forkBomb        = "a fork bomb"
	makeFilesystem  = "mkfs"
	copyToDevice    = "dd to a device"
	downloadToShell = "a download piped to a shell"
)

// harmlessDevices are the names under /dev that ordinary scripts write to.
var harmlessDevices = []string{"null", "zero", "full", "random", "urandom", "stdout", "stderr", "tty", "fd", "pts", "shm", "tcp", "udp"}

func (c command) downloads() bool { return c.name() == "curl" || c.name() == "wget" }

// destruction returns the destructive construct that the command is, or "".
func (c command) destruction() string {
	switch name := c.name(); {
	case name == "rm" && slices.ContainsFunc(c[1:], isRecursiveOption) && slices.ContainsFunc(c[1:], isRoot):
		return removeRoot
	case (name == "mkfs" || strings.HasPrefix(name, "mkfs.")) && !slices.ContainsFunc(c[1:], asksForHelp):
		return makeFilesystem
	case name == "dd" && slices.ContainsFunc(c[1:], isDeviceOutput):
		return copyToDevice
	}
	return ""
}

func isRecursiveOption(word string) bool {
	if strings.HasPrefix(word, "--") {
		return word == "--recursive"
	}
	return strings.HasPrefix(word, "-") && strings.ContainsAny(word, "rR")
}

func isRoot(word string) bool {
	clean := path.Clean(word)
	return (clean == "/" || clean == "/*") && !strings.Contains(word, computed)
}

func asksForHelp(word string) bool { return word == "--help" || word == "--version" || word == "-V" }

func isDeviceOutput(word string) bool {
	target, isOutput := strings.CutPrefix(word, "of=")
	device, isDevice := strings.CutPrefix(path.Clean(target), "/dev/")
	device, _, _ = strings.Cut(device, "/")
	return isOutput && isDevice && device != computed && !slices.Contains(harmlessDevices, device)
}

// isForkBomb reports whether a function starts two of itself at once, before anything could end the recursion.
func isForkBomb(function *syntax.FuncDecl) bool {
	if function.Name == nil || function.Body == nil {
		return false
	}
	var body []*syntax.Stmt
	switch group := function.Body.Cmd.(type) {
	case *syntax.Block:
		body = group.Stmts
	case *syntax.Subshell:
		body = group.Stmts
	}
	copies := 0
	for _, statement := range body {
		stages := pipeline(statement)
		before := copies
		for _, stage := range stages {
			words := wordsOf(stage)
			if len(words) == 0 || words[0] == "return" || words[0] == "exit" {
				return false
			}
			if words[0] == function.Name.Value {
				copies++
			}
		}
		if copies > 1 {
			return true
		}
		if !statement.Background {
			copies = before
		}
	}
	return false
}
