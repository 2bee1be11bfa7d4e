package audit

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// reserve allocates room for one event past a file's end. A filesystem that cannot do so is taken to have it.
func reserve(fd int, size int64) error {
	err := unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, size, maxEventBytes)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil
	}
	return os.NewSyscallError("fallocate", err)
}
