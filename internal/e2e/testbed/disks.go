package testbed

import (
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// WithCheckpoint returns the argument that names a checkpoint.
func WithCheckpoint(name string) Args { return Args{"checkpoint": name} }

// DiskFiles lists the files of the bed's disks and checkpoints.
func DiskFiles(bed *Bed) []string {
	disks, _ := filepath.Glob(filepath.Join(bed.StateDir, "disks", "*", "*.ext4"))
	return disks
}

// DiskMountPoints lists where the bed's disks are mounted.
func DiskMountPoints(bed *Bed) []string {
	points, _ := filepath.Glob(filepath.Join(bed.StateDir, "run", "disks", "*"))
	return points
}

// RebootSessions simulates a reboot on the shared containerd: it kills the server and the sandboxes, and unmounts the disks.
// It returns a new server.
func RebootSessions(t *testing.T, bed *Bed, server *Server) *Server {
	t.Helper()
	server.Kill()
	for _, group := range bed.Cgroup().Children() {
		Eventually(t, "the sandbox has ended", func() bool {
			pids, _ := group.Processes()
			for _, pid := range pids {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
			return len(pids) == 0
		})
	}
	for _, point := range DiskMountPoints(bed) {
		if err := unix.Unmount(point, unix.MNT_DETACH); err != nil {
			t.Fatal(err)
		}
	}
	return bed.Serve()
}
