// Package terminal gives a sandbox's process a real terminal, and keeps track of what its screen shows.
package terminal

import (
	"errors"
	"os"
	"strings"
	"syscall"

	"github.com/charmbracelet/x/vt"
	"golang.org/x/sys/unix"
)

// Kind is the value of TERM for a Screen.
const Kind = "xterm-256color"

// Open returns a new terminal's two ends. The program's is a descriptor, which the caller must close.
func Open(rows, columns int) (own *os.File, program int, err error) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, 0, err
	}
	own = os.NewFile(uintptr(fd), "terminal")
	modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err == nil {
		modes.Iflag |= unix.IUTF8
		err = errors.Join(unix.IoctlSetTermios(fd, unix.TCSETS, modes), unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0), Resize(own, rows, columns))
	}
	if err != nil {
		return nil, 0, errors.Join(err, own.Close())
	}
	peer, _, errno := syscall.RawSyscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno != 0 {
		return nil, 0, errors.Join(errno, own.Close())
	}
	return own, int(peer), nil
}

// Resize changes a terminal's size. The kernel tells the program.
func Resize(own *os.File, rows, columns int) (err error) {
	raw, _ := own.SyscallConn() // It fails only for a nil file.
	closed := raw.Control(func(fd uintptr) {
		err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(rows), Col: uint16(columns)})
	})
	return errors.Join(closed, err)
}

// Screen is not safe for concurrent use.
type Screen struct{ emulator *vt.Emulator }

// NewScreen returns an empty screen, which must be closed. answer gets its replies to the program's questions, and must not block.
func NewScreen(rows, columns int, answer func([]byte)) *Screen {
	emulator := vt.NewEmulator(columns, rows)
	emulator.SetScrollbackSize(1)
	go func() {
		reply := make([]byte, 256)
		for n, err := emulator.Read(reply); err == nil; n, err = emulator.Read(reply) {
			answer(reply[:n])
		}
	}()
	return &Screen{emulator}
}

// Show applies a program's output.
func (s *Screen) Show(output []byte) {
	// Whatever a program prints, a fault in the emulator must not end the sandbox.
	defer func() { _ = recover() }()
	_, _ = s.emulator.Write(output)
}

// Text returns the screen's lines, without the blank ones at its end.
func (s *Screen) Text() string { return strings.TrimRight(s.emulator.String(), " \n") }

// Close ends the replies. Text still works.
func (s *Screen) Close() { _ = s.emulator.Close() }
