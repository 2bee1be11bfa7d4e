package disk

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"ctrbox/internal/state"
)

// A disk crosses to another host as its image's pieces, without the holes. Each follows its offset and its length.
// The last has no length, and its offset is the image's size.

// Send writes a disk that nothing may mount meanwhile.
func (s *Store) Send(ctx context.Context, id string, w io.Writer) error {
	image, err := os.Open(s.image(id))
	if err != nil {
		return s.damaged(id, err)
	}
	defer image.Close()
	// The image has all of the filesystem's writes only once its loop device is gone.
	if err := awaitRelease(ctx, image); err != nil {
		return s.explain(err, "send")
	}
	group, ctx := errgroup.WithContext(ctx)
	pieces, out := make(chan piece), bufio.NewWriterSize(w, pieceBytes)
	group.Go(func() error {
		defer close(pieces)
		return listPieces(ctx, image, pieces)
	})
	send := func(p piece) error {
		_ = binary.Write(out, binary.BigEndian, [2]int64{p.offset, p.length}) // The writer keeps its first error.
		_, err := io.CopyN(out, io.NewSectionReader(image, p.offset, p.length), p.length)
		return err
	}
	group.Go(func() error {
		for p := range pieces {
			if err := send(p); err != nil {
				return err
			}
		}
		return nil
	})
	err = group.Wait()
	info, unknown := image.Stat()
	if err = errors.Join(err, unknown); err == nil {
		err = errors.Join(send(piece{offset: info.Size()}), out.Flush())
	}
	return s.explain(err, "send")
}

// Receive returns the id of a new disk, marked and not mounted, that holds what Send has written.
func (s *Store) Receive(r io.Reader) (string, error) {
	id := s.dir.NewName()
	if err := s.receive(id, bufio.NewReaderSize(r, pieceBytes)); err != nil {
		_ = s.Remove(id)
		return "", s.explain(err, "receive")
	}
	return id, nil
}

func (s *Store) receive(id string, r io.Reader) error {
	if err := errors.Join(os.MkdirAll(s.images, 0o700), s.Mark(id), state.Sync(s.images)); err != nil {
		return err
	}
	image, err := os.OpenFile(s.image(id), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer image.Close()
	for {
		var header [2]int64
		if err := binary.Read(r, binary.BigEndian, &header); err != nil {
			return err
		}
		offset, length := header[0], header[1]
		if length == 0 {
			return errors.Join(image.Truncate(offset), image.Sync(), state.Sync(s.images))
		}
		if err := s.dir.CheckSpace(length); err != nil {
			return err
		}
		if _, err := io.CopyN(io.NewOffsetWriter(image, offset), r, length); err != nil {
			return err
		}
	}
}
