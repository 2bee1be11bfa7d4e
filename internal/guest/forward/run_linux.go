package forward

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
)

// Run is a builder's PID 1. Its arguments are "[HOST:PORT…] -- COMMAND…". It runs the command
// with the proxy variables set, and returns its exit code.
//
// Each HOST:PORT is a registry on the host's loopback. Clients bypass a proxy for such addresses,
// so Run listens on the same address in the builder.
func Run(args []string, socketPath string) (int, error) {
	split := slices.Index(args, "--")
	if split < 0 || split == len(args)-1 {
		return 0, errors.New("usage: forward [HOST:PORT…] -- COMMAND…")
	}
	relay := NewRelay(socketPath)
	for _, target := range args[:split] {
		listener, err := net.Listen("tcp", target)
		if errors.Is(err, syscall.EADDRINUSE) {
			continue // Another name of an address that is served already.
		}
		if err != nil {
			return 0, err
		}
		relay.serve(listener, target)
	}
	port, err := relay.Listen(nil)
	if err != nil {
		return 0, err
	}

	syscall.Umask(0o022)
	command := exec.Command(args[split+1], args[split+2:]...)
	command.Env = append(os.Environ(), Env(port)...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	if err := command.Start(); err != nil {
		return 0, err
	}
	return reapUntil(command.Process.Pid)
}

// reapUntil collects orphans too, which would otherwise fill the pids cgroup.
func reapUntil(child int) (int, error) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case err != nil && !errors.Is(err, syscall.EINTR):
			return 0, err
		case pid == child && status.Signaled():
			return 128 + int(status.Signal()), nil
		case pid == child:
			return status.ExitStatus(), nil
		}
	}
}
