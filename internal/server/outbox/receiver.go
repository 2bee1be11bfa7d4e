package outbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
)

const maxLine = 256 << 10

var (
	errMalformed = &fault.Error{Code: fault.Blocked, Message: "the sandbox sent a name or a size that cannot be right; rename the files, or reset the session"}
	// errCutOff needs no note, since the engine has said why it stopped.
	errCutOff = &fault.Error{Code: fault.Unavailable, Message: "the files did not arrive whole; repeat the call"}
)

// receiver takes one request's Handover, and stores all of its files or none.
type receiver struct {
	service *Service
	owner   string

	mu      sync.Mutex
	failure error
	line    []byte
	terms   *api.HandoverTerms

	// These are set once the shipment is known. expected counts down, and room is what is left for further folders.
	box      *box
	folder   *os.Root
	name     string
	release  func()
	expected wire.Shipment
	room     int64

	files []api.HandedFile
	// file is being written, and lacks missing bytes.
	file    *os.File
	missing int64
}

// Write never fails, because that would cost a call its result. After a failure it drops the rest.
func (r *receiver) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for rest := p; len(rest) > 0 && r.failure == nil; {
		if r.missing > 0 {
			part := rest[:min(int64(len(rest)), r.missing)]
			rest, r.failure = rest[len(part):], r.writeContent(part)
			continue
		}
		part, after, ended := bytes.Cut(rest, []byte{'\n'})
		if r.line, rest = append(r.line, part...), after; len(r.line) > maxLine {
			r.failure = errMalformed
		} else if ended {
			r.failure, r.line = r.takeLine(), r.line[:0]
		}
	}
	return len(p), nil
}

func (r *receiver) takeLine() error {
	var parcel wire.Parcel
	switch {
	case r.terms == nil:
		return json.Unmarshal(r.line, &r.terms)
	case r.box == nil && json.Unmarshal(r.line, &r.expected) == nil:
		return r.begin()
	case r.box != nil && json.Unmarshal(r.line, &parcel) == nil:
		return r.create(parcel)
	}
	return errMalformed
}

func (r *receiver) begin() (err error) {
	switch {
	case r.expected.Files <= 0 || r.expected.Files > 2*wire.MaxParcels || r.expected.Bytes < 0 || r.expected.Bytes > r.terms.Budget:
		return errMalformed
	case r.terms.Strict && r.terms.Outbox == "" && !r.service.store.isNamed():
		return fault.New(fault.Blocked, "the security level strict writes no file for the user unless the setting outbox names a folder; "+
			"read the files with sandbox_file_ops, or have that set")
	}
	b, err := r.service.store.open(r.owner, *r.terms)
	if err != nil {
		return err
	}
	r.room = 2*r.expected.Files + 32
	if r.release, err = r.service.reserve(b, r.expected.Bytes+(r.expected.Files+r.room)*fileOverhead, r.terms.Budget); err != nil {
		return err
	}
	r.box = b
	r.folder, r.name, err = b.newFolder()
	return err
}

func (r *receiver) create(parcel wire.Parcel) error {
	r.expected.Files, r.expected.Bytes = r.expected.Files-1, r.expected.Bytes-parcel.Size
	if !fs.ValidPath(parcel.Name) || strings.ContainsRune(parcel.Name, 0) || parcel.Size < 0 || r.expected.Files < 0 || r.expected.Bytes < 0 {
		return errMalformed
	}
	err := r.box.as(func() (err error) {
		if err = r.makeFolder(path.Dir(parcel.Name)); err == nil {
			r.file, err = r.folder.OpenFile(parcel.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		}
		return err
	})
	if err != nil {
		return err
	}
	file := api.HandedFile{Name: parcel.Name, Size: parcel.Size}
	r.service.store.describe(r.box, path.Join(r.name, parcel.Name), &file)
	r.files, r.missing = append(r.files, file), parcel.Size
	return r.writeContent(nil)
}

func (r *receiver) makeFolder(name string) error {
	if _, err := r.folder.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if r.room--; r.room < 0 {
		return fault.New(fault.TooLarge, "the files lie in too many folders; pack them into an archive")
	}
	if err := r.makeFolder(path.Dir(name)); err != nil {
		return err
	}
	return r.folder.Mkdir(name, 0o755)
}

func (r *receiver) writeContent(part []byte) error {
	_, err := r.file.Write(part)
	if r.missing -= int64(len(part)); r.missing == 0 {
		err, r.file = errors.Join(err, r.file.Close()), nil
	}
	return err
}

// finish returns the files, or removes them if they are not all there, or not wanted.
func (r *receiver) finish(wanted bool) ([]api.HandedFile, *fault.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	failure := r.failure
	if failure == nil && (r.expected.Files > 0 || r.missing > 0) {
		failure = errCutOff
	}
	r.failure = errCutOff // A relay may still deliver.
	if r.release != nil {
		defer r.release()
	}
	if r.folder == nil {
		return nil, asFault(failure)
	}
	_, _ = r.file.Close(), r.folder.Close()
	if failure != nil || !wanted {
		r.box.remove(r.name)
		return nil, asFault(failure)
	}
	return r.files, nil
}
