package vm

import (
	"archive/tar"
	"context"
	_ "embed"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"ctrbox/internal/fault"
)

const (
	// guestFolder holds all four programs, since ctrbox looks for the others beside itself.
	guestFolder = "/opt/ctrbox"
	// GoodMemory is in GiB, and leaves room for the ML image and a Rust build. Colima's default is 2.
	GoodMemory = 4
)

//go:embed install.sh
var installScript string

var guestPrograms = []string{"ctrbox", "ctrbox-agent", "containerd", "containerd-shim-runc-v2"}

// startArgs leave a machine that exists as it is. A new one has rootful containerd, and shared, if set, is writable in it.
func (m Machine) startArgs(status Status, shared string) []string {
	cpus, memory := strconv.Itoa(min(4, runtime.NumCPU())), strconv.Itoa(GoodMemory)
	switch {
	case m.Tool == Colima && status.Exists():
		return []string{"start", "--profile", m.Name}
	case m.Tool == Colima:
		return []string{"start", "--profile", m.Name, "--runtime", "containerd", "--cpu", cpus, "--memory", memory}
	case status.Exists():
		return []string{"start", m.Name}
	}
	args := []string{"start", "--tty=false", "--name=" + m.Name, "--containerd=system", "--cpus=" + cpus, "--memory=" + memory}
	if shared != "" {
		args = append(args, "--mount="+shared+":w")
	}
	return append(args, "template://default")
}

// StartLine is the command that Start runs, for a person to read.
func (m Machine) StartLine(status Status, shared string) string {
	return m.program() + " " + strings.Join(m.startArgs(status, shared), " ")
}

// Start starts the machine, and creates it if need be.
func (m Machine) Start(ctx context.Context, status Status, shared string) error {
	command, err := m.tool(ctx, m.startArgs(status, shared)...)
	if err != nil {
		return err
	}
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	if err := command.Run(); err != nil {
		return fault.New(fault.Unavailable, "`%s` failed (%v); mend what it reports above, then run `ctrbox setup` again", m.StartLine(status, shared), err)
	}
	return nil
}

// CanWrite reports whether a folder of this host is there in the machine, and writable.
func (m Machine) CanWrite(ctx context.Context, folder string) bool {
	command, err := m.asRoot(ctx, "test", "-w", folder)
	return err == nil && command.Run() == nil
}

// payload returns the folder of Linux programs that came with this executable.
func payload(arch string) (string, error) {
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
		return "", fault.New(fault.Unavailable,
			"the programs for a linux-%s machine are missing (%v); unpack the whole archive, with libexec beside bin, and use a machine of this computer's architecture", arch, err)
	}
	return folder, nil
}

// Install puts the Linux programs of this version into the machine, with the packages that they need.
func (m Machine) Install(ctx context.Context, status Status) error {
	folder, err := payload(status.Arch)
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
	command.Stdin, command.Stdout, command.Stderr = archive, os.Stderr, os.Stderr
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
