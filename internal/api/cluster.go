package api

import (
	"errors"
	"io"
)

// These are causes of faults that tell a replica to try another. The request has done nothing.
var (
	// ErrFull says that there is no room for one more sandbox.
	ErrFull = errors.New("the server is full")
	// ErrElsewhere says that the replica does not have the session.
	ErrElsewhere = errors.New("the session is not on this replica")
)

// DrainRequest is the input of `ctrbox drain`.
type DrainRequest struct {
	// Cancel has the replica take sessions again.
	Cancel bool
}

// DrainResult is the output of `ctrbox drain`.
type DrainResult struct {
	Replica string
	Moved   int
}

// Holding is what a server has under one session's key.
type Holding struct {
	Key, Owner string
	// Live is false if there are only expired sessions.
	Live bool
	// InTransit is set while it is not settled whether this copy is the one that stays.
	InTransit bool
}

// Fate is what becomes of a copy that was in transit.
type Fate int

// Expire is for a copy of which nobody knows whether it is wanted. It can then be recovered for a while.
const (
	Keep Fate = iota
	Delete
	Expire
)

// The requests below pass only between the replicas of a cluster.

// TunnelRequest is a ConnectRequest whose bytes are carried as streams. It ends when the connection does.
type TunnelRequest struct {
	Connect ConnectRequest
	Opened  func()    `cbor:"-"`
	Input   io.Reader `cbor:"-"`
	Output  io.Writer `cbor:"-"`
}

// HoldsRequest asks which of these sessions' keys a replica has.
type HoldsRequest struct {
	Keys []string
	// Tidy has it give up its claim on those that it has not.
	Tidy bool
}

// HoldsResult lists the keys that have anything, those of them with a live session, and those whose session is being made.
type HoldsResult struct{ Held, Live, Making []string }

// TakeRequest has a replica fetch a session from the one named From.
type TakeRequest struct {
	Key, From string
	// Version is that of the session's object. If the object changes meanwhile, the session stays where it is.
	Version  string
	Manifest []byte
}

// PartRequest asks for one part of a session that is being taken: a disk, or a snapshot of an image or a layer.
type PartRequest struct {
	Disk, Snapshot string
	Sink           io.Writer `cbor:"-"`
}

// CancelRequest passes on an MCP cancellation, whose call another replica may have received.
type CancelRequest struct {
	Session string
	Message []byte
}

// HandedRequest reads a page of a file that another replica may have handed over.
type HandedRequest struct {
	URI           string
	Offset, Limit int64
}

// HandedResult has the page, and the whole file's size.
type HandedResult struct {
	Found   bool
	Content []byte
	Size    int64
}

// Done answers a request that has nothing to tell.
type Done struct{}
