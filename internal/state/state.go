// Package state owns the state folder, which all servers of a host share, and tells live servers from dead ones.
//
// Each process that opens the folder is a "server" with an id of its own. It holds a lock of that
// name until it exits, and puts the id on everything transient that it makes. What carries the id of
// a server whose lock is free can be swept.
package state

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/sys/lock"
	"ctrbox/internal/sys/mounts"
)

// Labels on containerd's objects.
const (
	LabelState  = "ctrbox.state"
	LabelServer = "ctrbox.server"
	LabelKind   = "ctrbox.kind"
)

const (
	// maxRunPath leaves room for our sockets' names within the 107 bytes of a socket address.
	maxRunPath = 64
	// fallbackRun holds the run folders of state folders that are too deep or too private.
	fallbackRun = "/var/lib/ctrbox-run"
	// reserveBytes is the free space below which nothing new is stored.
	reserveBytes = 256 << 20
)

// Dir is an open state folder.
type Dir struct {
	lock.File

	// Path holds what outlasts a reboot.
	Path string
	// Run holds sockets and mount points. Its path is short, and the sandboxes' ids can traverse it.
	Run string
	// ID tells this state folder from others that use the same containerd.
	ID string
	// Server is this process's id.
	Server string
	// FirstID is the first host id of the range that all sandboxes share.
	FirstID uint32
	// CgroupParent holds every container's cgroup.
	CgroupParent string

	serial         atomic.Uint64
	release, leave func()
	// held maps the names that Hold has locked to their release.
	held sync.Map
}

// Open creates the state folder where needed, and registers this process as a live server.
func Open(path string) (*Dir, error) {
	if os.Geteuid() != 0 {
		return nil, fault.New(fault.Unavailable, "ctrbox needs root to start containers; run it with sudo")
	}
	dir, err := open(path)
	if err != nil && !fault.Known(err) {
		return nil, fault.New(fault.Unavailable,
			"cannot use the state folder %s (%v); make room there, or choose another with CTRBOX_STATE_DIR", path, err)
	}
	return dir, err
}

func open(path string) (*Dir, error) {
	path, run, err := Folders(path)
	if err != nil {
		return nil, err
	}
	d := &Dir{File: lock.File(filepath.Join(path, "locks")), Path: path, Run: run, Server: RandomID(5)}
	identity, err := d.identity(identity{})
	if err != nil {
		return nil, err
	}
	d.ID, d.FirstID, d.CgroupParent = identity.ID, identity.FirstID, "/ctrbox/"+identity.ID
	if d.leave, err = d.Share(context.Background(), "servers"); err != nil {
		return nil, err
	}
	if d.release, err = d.Lock(context.Background(), "server "+d.Server); err != nil {
		d.leave()
		return nil, err
	}
	return d, nil
}

// Alone reports whether no other server is alive. If so, none can start before Close.
func (d *Dir) Alone() bool {
	d.leave()
	unlock, err := d.Try("servers")
	if err == nil {
		d.leave = unlock
	}
	return err == nil
}

// Owns reports whether ctrbox makes an entry of this name in the state folder.
func Owns(name string) bool {
	return slices.Contains([]string{
		"apt-lists", "audit", "containerd", "containerd.json", "containerd.log", "containerd.log.1",
		"disks", "images-changed", "imported", "layers", "locks", "outbox", "replicas.json", "run", "state.json", "tokens.json",
	}, name)
}

// Close removes this server's scratch folders, and marks it dead.
func (d *Dir) Close() error {
	defer d.leave()
	defer d.release()
	defer d.held.Range(func(_, release any) bool {
		release.(func())()
		return true
	})
	return d.sweepScratch(func(name string) bool { return ServerOf(name) == d.Server })
}

// Hold shares the named lock until Close. It can be repeated.
func (d *Dir) Hold(name string) error {
	release, err := d.Share(context.Background(), name)
	if err != nil {
		return err
	}
	if _, already := d.held.LoadOrStore(name, release); already {
		release()
	}
	return nil
}

var nameForm = regexp.MustCompile(`^[0-9a-f]{10}-[^/]*$`)

// IsName reports whether a text has the form of NewName's names.
func IsName(text string) bool { return nameForm.MatchString(text) }

// Orphaned reports whether a name comes from NewName of a server that is dead.
func (d *Dir) Orphaned(name string) bool {
	return IsName(name) && !d.Alive(ServerOf(name))
}

// Alive reports whether the server with this id still runs.
func (d *Dir) Alive(server string) bool { return d.Held("server " + server) }

// NewName returns a name that is unique on the host, and from which ServerOf reads this server's id.
func (d *Dir) NewName() string { return d.Server + "-" + strconv.FormatUint(d.serial.Add(1), 36) }

// ServerOf returns the server that made a name with NewName.
func ServerOf(name string) string {
	server, _, _ := strings.Cut(name, "-")
	return server
}

// Labels returns the labels for a transient object of the given kind.
func (d *Dir) Labels(kind string) map[string]string {
	return map[string]string{LabelState: d.ID, LabelServer: d.Server, LabelKind: kind}
}

// Scratch makes a folder on disk that is removed, at the latest, once this server is dead.
func (d *Dir) Scratch() (string, error) {
	path := filepath.Join(d.Run, "scratch", d.NewName())
	return path, MakeFolder(path)
}

// SweepScratch removes the scratch folders of dead servers.
func (d *Dir) SweepScratch() error {
	return d.sweepScratch(func(name string) bool { return !d.Alive(ServerOf(name)) })
}

func (d *Dir) sweepScratch(unused func(name string) bool) error {
	parent := filepath.Join(d.Run, "scratch")
	var errs []error
	for _, name := range Names(parent) {
		if unused(name) {
			errs = append(errs, mounts.RemoveTree(filepath.Join(parent, name)))
		}
	}
	return errors.Join(errs...)
}

// CheckSpace refuses to store that many more bytes on a state disk that is nearly full.
// Sessions' disks are sparse, so a full state disk would lose writes that they had acknowledged.
func (d *Dir) CheckSpace(bytes int64) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(d.Path, &disk); err != nil {
		return fault.New(fault.Unavailable, "cannot read the state folder %s (%v); restore it", d.Path, err)
	}
	free := int64(disk.Bavail) * disk.Bsize
	if free-bytes < min(reserveBytes, int64(disk.Blocks)*disk.Bsize/10) {
		return fault.New(fault.Unavailable,
			"the disk of the state folder is nearly full (%d MiB free); destroy sessions, run `ctrbox cache prune`, or make room on it", free>>20)
	}
	return nil
}

// RandomID returns so many random bytes in hexadecimal.
func RandomID(bytes int) string {
	id := make([]byte, bytes)
	rand.Read(id)
	return hex.EncodeToString(id)
}

// Digest returns a short, stable name for the given parts.
func Digest(bytes int, parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:bytes])
}
