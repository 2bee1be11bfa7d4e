package outbox

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"ctrbox/internal/api/fault"
)

// fileOverhead is what each file and folder counts for beside its content, so that empty ones are not free.
const fileOverhead = 4 << 10

// box is one outbox.
type box struct {
	path string
	// as does work with the rights of whoever the files belong to.
	as func(work func() error) error
	// remedy is for a box that is full.
	remedy string
}

func asSelf(work func() error) error { return work() }

// open makes the outbox where it is missing. It refuses a path with a link in it, since code may have made that link.
func (b *box) open() (root *os.Root, err error) {
	err = b.as(func() (err error) {
		for part := b.path; part != filepath.Dir(part); part = filepath.Dir(part) {
			if info, err := os.Lstat(part); err == nil && info.Mode()&fs.ModeSymlink != 0 {
				return fault.New(fault.Blocked, "%q is a link, and the outbox is opened without following any; give its real path in the setting outbox", part)
			}
		}
		if err = os.MkdirAll(b.path, 0o700); err == nil {
			root, err = os.OpenRoot(b.path)
		}
		return err
	})
	return root, err
}

// newFolder returns a new folder in the outbox, and its name.
func (b *box) newFolder() (folder *os.Root, name string, err error) {
	root, err := b.open()
	if err != nil {
		return nil, "", err
	}
	defer root.Close()
	name = time.Now().Format("2006-01-02-150405-") + strings.ToLower(rand.Text()[:6])
	err = b.as(func() (err error) {
		if err = root.Mkdir(name, 0o755); err == nil {
			folder, err = root.OpenRoot(name)
		}
		return err
	})
	return folder, name, err
}

func (b *box) remove(name string) {
	if root, err := b.open(); err == nil {
		_ = errors.Join(b.as(func() error { return root.RemoveAll(name) }), root.Close())
	}
}

func (b *box) usedBytes() (used int64) {
	_ = b.as(func() error {
		return filepath.Walk(b.path, func(_ string, info fs.FileInfo, err error) error {
			if err == nil {
				used += max(info.Size(), fileOverhead)
			}
			return nil
		})
	})
	return used
}

func (b *box) read(name string, offset, limit int64) (content []byte, size int64, err error) {
	root, err := b.open()
	if err != nil {
		return nil, 0, err
	}
	defer root.Close()
	err = b.as(func() error {
		file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil || !info.Mode().IsRegular() {
			return errors.Join(err, fs.ErrInvalid)
		}
		size = info.Size()
		content = make([]byte, max(0, min(limit, size-offset)))
		_, err = io.ReadFull(io.NewSectionReader(file, offset, limit), content)
		return err
	})
	return content, size, err
}
