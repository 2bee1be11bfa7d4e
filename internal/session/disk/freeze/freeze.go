// Package freeze holds a filesystem still, and never for longer than its caller lives.
//
// The kernel keeps a filesystem frozen when the process that froze it dies. So a child does it, and
// thaws once its pipe from the caller closes. The child is this same program, taken over in init. The
// package imports little, which makes that init one of the first.
package freeze

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

const (
	childName = "ctrbox-freeze"
	frozen    = "frozen"

	ioctlFreeze = 0xc0045877
	ioctlThaw   = 0xc0045878
)

func init() {
	if len(os.Args) == 2 && os.Args[0] == childName {
		// Whoever stops the server may signal all its processes.
		signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
		if err := holdUntilInputEnds(os.Args[1]); err != nil {
			fmt.Print(err)
		}
		os.Exit(0)
	}
}

// holdUntilInputEnds closes its output once the filesystem is frozen. Its lock tells ThawAbandoned that it lives.
func holdUntilInputEnds(point string) error {
	folder, err := openMount(point)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if err := ioctl(folder, ioctlFreeze); err != nil && !errors.Is(err, syscall.EBUSY) {
		return err
	}
	_, _ = os.Stdout.WriteString(frozen)
	_ = os.Stdout.Close()
	_, _ = io.Copy(io.Discard, os.Stdin)
	return ioctl(folder, ioctlThaw)
}

// openMount refuses a plain folder, through which the filesystem around it would be frozen.
func openMount(point string) (*os.File, error) {
	folder, err := os.Open(point)
	if err != nil {
		return nil, err
	}
	var own, around syscall.Stat_t
	if syscall.Fstat(int(folder.Fd()), &own) != nil || syscall.Stat(point+"/..", &around) != nil || own.Dev == around.Dev {
		return nil, errors.Join(errors.New("nothing is mounted there"), folder.Close())
	}
	return folder, nil
}

func ioctl(folder *os.File, request uintptr) error {
	if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, folder.Fd(), request, 0); errno != 0 {
		return errno
	}
	return nil
}

// Hold flushes the filesystem that is mounted at point, and stops all writes to it until thaw.
// A write that is under way holds the freeze up for as long as it likes, so ctx needs a deadline.
func Hold(ctx context.Context, point string) (thaw func(), err error) {
	input, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	answer, output, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	defer answer.Close()
	child, err := os.StartProcess("/proc/self/exe", []string{childName, point},
		&os.ProcAttr{Files: []*os.File{input, output}, Sys: &syscall.SysProcAttr{Setsid: true}})
	_ = output.Close()
	if err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	thaw = func() {
		_ = lifeline.Close()
		_, _ = child.Wait()
	}
	defer context.AfterFunc(ctx, func() { _ = answer.Close() })()
	if said, _ := io.ReadAll(answer); string(said) != frozen {
		go thaw()
		return nil, errors.Join(ctx.Err(), fmt.Errorf("freeze %s: %q", point, said))
	}
	return thaw, nil
}

// ThawAbandoned thaws the filesystem at point if its child was killed along with the caller of Hold.
func ThawAbandoned(point string) {
	folder, err := openMount(point)
	if err != nil {
		return
	}
	defer folder.Close()
	if syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		_ = ioctl(folder, ioctlThaw) // It fails where nothing is frozen.
	}
}
