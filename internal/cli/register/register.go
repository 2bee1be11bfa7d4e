// Package register registers ctrbox in the configuration of an MCP client, and keeps the rest of it as it is.
package register

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"ctrbox/internal/api/fault"
)

const serversKey, serverName = "mcpServers", "ctrbox"

// Names lists the clients that File knows.
var Names = []string{"claude-code", "claude-desktop"}

// File returns the path of a client's configuration for this user.
func File(client string) (string, error) {
	folder, err := os.UserHomeDir()
	var name string
	switch client {
	case "claude-code":
		folder, name = cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), folder), ".claude.json"
	case "claude-desktop":
		folder, err = os.UserConfigDir()
		name = "Claude/claude_desktop_config.json"
	default:
		return "", fault.New(fault.InvalidArgument, "the client %q is unknown; use claude-code or claude-desktop", client)
	}
	if err != nil {
		return "", fault.New(fault.InvalidArgument, "cannot find your home folder (%v); set HOME", err)
	}
	return filepath.Join(folder, name), nil
}

// Register makes the client start this program. An earlier entry keeps its arguments and variables.
func Register(file, program string) error {
	return edit(file, func(servers *object) error {
		var entry object
		if err := servers.get(serverName, &entry); err != nil {
			return err
		}
		var command string
		var args []string
		throughSudo := errors.Join(entry.get("command", &command), entry.get("args", &args)) == nil && filepath.Base(command) == "sudo"
		entry.set("command", program)
		if throughSudo {
			entry.set("args", withoutSudo(args))
		} else if entry.index("args") < 0 {
			entry.set("args", []string{"serve"})
		}
		servers.set(serverName, entry)
		return nil
	})
}

// withoutSudo returns ctrbox's own arguments, from those of a sudo that starts it.
func withoutSudo(args []string) []string {
	program := slices.IndexFunc(args, func(arg string) bool { return filepath.Base(arg) == serverName && !strings.Contains(arg, "=") })
	if program < 0 {
		return []string{"serve"}
	}
	return args[program+1:]
}

// Unregister removes ctrbox's entry, if there is one.
func Unregister(file string) error {
	return edit(file, func(servers *object) error {
		servers.remove(serverName)
		return nil
	})
}

// edit writes the file only if its servers change.
func edit(file string, change func(servers *object) error) error {
	content, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fault.New(fault.InvalidArgument, "cannot read the client's configuration (%v); correct its permissions", err)
	}
	content = bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\uFEFF")))
	if len(content) == 0 {
		content = []byte("{}")
	}
	var whole, servers object
	err = errors.Join(json.Unmarshal(content, &whole), whole.get(serversKey, &servers))
	if !utf8.Valid(content) {
		err = errors.New("it is not UTF-8")
	}
	before := encode(servers)
	if err = errors.Join(err, change(&servers)); err != nil {
		return fault.New(fault.InvalidArgument, "%s is not valid (%v), so it was left alone; correct it, and register again", file, err)
	}
	if bytes.Equal(before, encode(servers)) {
		return nil
	}
	whole.set(serversKey, servers)
	if err := replace(file, encode(whole)); err != nil {
		return fault.New(fault.Unavailable, "cannot write %s (%v); make room, or correct its folder's permissions", file, err)
	}
	return nil
}

// replace never leaves half a file. It keeps the file's mode, and a link to it.
func replace(file string, content []byte) error {
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	mode := fs.FileMode(0o600)
	if info, err := os.Stat(file); err == nil {
		mode = info.Mode().Perm()
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(file), ".ctrbox-*")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	_, err = partial.Write(content)
	if err := errors.Join(err, partial.Chmod(mode), partial.Sync(), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), file)
}
