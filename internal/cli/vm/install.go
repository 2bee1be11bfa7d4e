package vm

import (
	"archive/tar"
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"ctrbox/internal/api/fault"
)

// guestFolder holds all four programs, since ctrbox looks for the others beside itself.
const guestFolder = "/opt/ctrbox"

//go:embed install.sh
var installScript string

var guestPrograms = []string{"ctrbox", "ctrbox-agent", "containerd", "containerd-shim-runc-v2"}

// CanWrite reports whether what the machine writes in a folder arrives on this host. The folder's mode would not tell.
func (m Machine) CanWrite(ctx context.Context, folder string) bool {
	probe := filepath.Join(folder, ".ctrbox-probe-"+rand.Text())
	command, err := m.asRoot(ctx, "touch", probe)
	if err != nil || command.Run() != nil {
		return false
	}
	if os.Remove(probe) == nil {
		return true
	}
	// The machine has a folder of its own by that name.
	if command, err = m.asRoot(ctx, "rm", probe); err == nil {
		_ = command.Run()
	}
	return false
}

// SharingRemedy says how to make a folder writable in the machine.
func (m Machine) SharingRemedy(folder string) string {
	if m.Tool == Colima {
		// Colima's --mount replaces all mounts, the home among them.
		return fmt.Sprintf("choose one in your home, or run `colima stop --profile %s`, then `colima start --profile %[1]s --edit` and list it under mounts", m.Name)
	}
	return fmt.Sprintf("run `limactl stop %s`, then `limactl edit %[1]s` and list %s under mounts as writable, outside any other mount", m.Name, folder)
}

// findGuestPrograms returns the folder of Linux programs that came with this executable.
func findGuestPrograms(arch string) (string, error) {
	arch = strings.NewReplacer("aarch64", "arm64", "x86_64", "amd64").Replace(arch)
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	folder := filepath.Join(self, "../../libexec/ctrbox", "linux-"+arch)
	for _, name := range guestPrograms {
		if err == nil {
			_, err = os.Stat(filepath.Join(folder, name))
		}
	}
	if err != nil {
		return "", fault.New(fault.Unavailable, "the programs for a linux-%s machine are missing (%v); "+
			"run `make` in a clone, or unpack the whole archive, with libexec beside bin, and use a machine of this computer's architecture", arch, err)
	}
	return folder, nil
}

// Install puts the Linux programs of this version into the machine, with the packages that they need.
func (m Machine) Install(ctx context.Context, status Status) error {
	folder, err := findGuestPrograms(status.Arch)
	if err != nil {
		return err
	}
	command, err := m.asRoot(ctx, "sh", "-c", installScript, "install", guestFolder)
	if err != nil {
		return err
	}
	archive, packed := io.Pipe()
	defer archive.Close()
	go func() { packed.CloseWithError(pack(packed, folder)) }()
	command.Stdin, command.Stdout, command.Stderr = archive, noTerminal(os.Stderr), os.Stderr
	if err := command.Run(); err != nil {
		return fault.New(fault.Unavailable, "ctrbox could not be put into %s (%v); mend what is reported above, then run `ctrbox setup` again", m, err)
	}
	return nil
}

// pack sets the mode itself, and carries none of a Mac's extended attributes.
func pack(output io.Writer, folder string) error {
	archive := tar.NewWriter(output)
	for _, name := range guestPrograms {
		content, err := os.ReadFile(filepath.Join(folder, name))
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))})
		}
		if err == nil {
			_, err = archive.Write(content)
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}
