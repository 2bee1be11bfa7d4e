// Package relay carries api.Service over one byte stream: a daemon's socket, the pipes of a command in a virtual machine,
// or a connection between two replicas.
//
// The server greets with a line that names its version; the client skips whatever a login profile printed
// before it. Frames follow. Call 0 is the hello, and any number of others can be under way at once.
//
// Requests and results are sent as CBOR, which keeps bytes that are not UTF-8. A new field is sent
// automatically, unless it is tagged json:"-": then it needs a "cbor" tag. A new request needs a line in the table of methods.
// A request's readers and writers stay with the client, so the server never opens a caller's file.
//
// Replicas of two versions talk during a rolling upgrade. So a request's new field needs "omitempty": a server refuses a field
// that it does not know, since that may be a limit. A client passes over those of a result.
package relay

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/api/version"
	"ctrbox/internal/config"
	"ctrbox/runtimes"
)

const (
	greeting = "ctrbox-relay "
	// maxNoise bounds what is skipped before the greeting.
	maxNoise = 1 << 20
	// maxChunk is the most bytes of a stream that one frame carries.
	maxChunk   = 256 << 10
	headerSize = 10
)

type kind byte

// From the client.
const (
	kindCall kind = iota + 1
	// kindCancel interrupts a call. kindDetach leaves a session's code running.
	kindCancel
	kindDetach
	// kindInput answers kindWant. It is empty at the stream's end.
	kindInput
	// kindPing asks for kindPong.
	kindPing
)

// From the server.
const (
	kindResult kind = iota + 16
	kindProgress
	kindOutput
	// kindWant asks for more of a reader. Nothing is sent unasked, so a call that does not read holds up no other.
	kindWant
	// kindStopping sends later calls to the next server. The call that it names has not started.
	kindStopping
	kindPong
)

type frame struct {
	kind kind
	// stream is an index into the list that streamsOf returns.
	stream  byte
	call    uint32
	payload []byte
}

// Hello is what a client asks for all its calls.
type Hello struct {
	// Admin is granted only to root.
	Admin bool
	// Settings are those that the user gave, by key. The server refuses any that it does not have itself.
	Settings map[string]string
	// Forwarded counts only from a replica, which has authenticated the caller.
	Forwarded *Forwarded `cbor:",omitempty"`
}

// Forwarded says whose calls a replica passes on, and To which replica.
type Forwarded struct {
	To, Owner string
	User      *api.User
}

// wireFault is a fault as it crosses. Cause is its place in causes, from 1.
type wireFault struct {
	Code    fault.Code `cbor:"code"`
	Message string     `cbor:"message"`
	Cause   int        `cbor:"cause,omitempty"`
}

// causes are those that a replica acts on.
var causes = []error{api.ErrNotListening, api.ErrFull, api.ErrElsewhere}

type welcome struct {
	Limits    config.Limits
	Languages map[string]runtimes.Definition
}

// callHeader precedes a request.
type callHeader struct {
	_      struct{} `cbor:",toarray"`
	Method string
	// Streams has a bit for each of streamsOf that the caller has set.
	Streams          uint64
	Patience, Waited time.Duration
}

// method is one type of request, with the decoders for it and for its result.
type method struct {
	// newRequest returns a pointer to an empty request.
	newRequest   func() any
	decodeResult func(payload []byte) (any, error)
	forReplicas  bool
}

func (m method) onlyReplicas() method {
	m.forReplicas = true
	return m
}

func methodFor[Request api.Request[Result], Result any]() method {
	return method{func() any { return new(Request) }, func(payload []byte) (any, error) { return decodeResult[Result](payload) }, false}
}

// methods are all that a client can ask for. Each has the name of its request's type, without "Request".
var methods = map[string]method{
	"Execute":  methodFor[api.ExecuteRequest](),
	"Session":  methodFor[api.SessionRequest](),
	"Install":  methodFor[api.InstallRequest](),
	"File":     methodFor[api.FileRequest](),
	"Process":  methodFor[api.ProcessRequest](),
	"Inspect":  methodFor[api.InspectRequest](),
	"Security": methodFor[api.SecurityRequest](),
	"Audit":    methodFor[api.AuditRequest](),
	"Image":    methodFor[api.ImageRequest](),
	"Cache":    methodFor[api.CacheRequest](),
	"Drain":    methodFor[api.DrainRequest](),

	"Piped":  methodFor[api.PipedRequest]().onlyReplicas(),
	"Tree":   methodFor[api.TreeRequest]().onlyReplicas(),
	"Tunnel": methodFor[api.TunnelRequest]().onlyReplicas(),
	"Holds":  methodFor[api.HoldsRequest]().onlyReplicas(),
	"Take":   methodFor[api.TakeRequest]().onlyReplicas(),
	"Part":   methodFor[api.PartRequest]().onlyReplicas(),
	"Cancel": methodFor[api.CancelRequest]().onlyReplicas(),
	"Handed": methodFor[api.HandedRequest]().onlyReplicas(),
}

// The options are constants, which a test has seen to be valid.
var (
	encoding, _       = cbor.EncOptions{Time: cbor.TimeRFC3339Nano, OmitEmpty: cbor.OmitEmptyGoValue}.EncMode()
	decoding, _       = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, ExtraReturnErrors: cbor.ExtraDecErrorUnknownField}.DecMode()
	resultDecoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, DefaultMapType: reflect.TypeFor[map[string]any]()}.DecMode()
)

// encodePair makes the payload of a call (its header and request) or of a result (its fault and value).
func encodePair(first, second any) ([]byte, error) {
	head, err := encoding.Marshal(first)
	if err != nil {
		return nil, err
	}
	rest, err := encoding.Marshal(second)
	return append(head, rest...), err
}

// maxCall is the largest payload of a call. The command line counts a program's source apart from its files.
func maxCall(limits config.Limits) int { return int(limits.Request+limits.Code) + maxChunk }

// Greet writes the line that AwaitGreeting waits for.
func Greet(output io.Writer) error {
	_, err := io.WriteString(output, "\n"+greeting+version.Version+"\n")
	return err
}

// MismatchError holds the version of a server that is not the client's.
type MismatchError string

func (e MismatchError) Error() string {
	return fmt.Sprintf("its version is %.40s, and this one's is %s", string(e), version.Version)
}

// AwaitGreeting reads up to the end of the greeting.
func AwaitGreeting(input *bufio.Reader) error {
	for skipped := 0; skipped < maxNoise; {
		line, err := input.ReadSlice('\n')
		if err != nil && err != bufio.ErrBufferFull { //nolint:errorlint // ReadSlice returns it bare.
			return err
		}
		if theirs, found := strings.CutPrefix(strings.TrimSpace(string(line)), greeting); found {
			if theirs != version.Version {
				return MismatchError(theirs)
			}
			return nil
		}
		skipped += len(line)
	}
	return io.ErrNoProgress
}

// framer reads and writes frames. Any goroutine may write, and one reads.
type framer struct {
	io.Closer
	input *bufio.Reader

	mu     sync.Mutex
	output *bufio.Writer
}

func newFramer(conn io.ReadWriteCloser) *framer {
	return &framer{Closer: conn, input: bufio.NewReaderSize(conn, 32<<10), output: bufio.NewWriterSize(conn, 32<<10)}
}

func (p *framer) write(f frame) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	header := binary.BigEndian.AppendUint32(append(p.output.AvailableBuffer(), byte(f.kind), f.stream), f.call)
	// A bufio.Writer keeps its first error for Flush.
	_, _ = p.output.Write(binary.BigEndian.AppendUint32(header, uint32(len(f.payload))))
	_, _ = p.output.Write(f.payload)
	return p.output.Flush()
}

// next reads a frame's header. Its payload, of that size, is still to be read.
func (p *framer) next() (_ frame, size int, _ error) {
	header, err := p.input.Peek(headerSize)
	if err != nil {
		return frame{}, 0, err
	}
	f, size := frame{kind: kind(header[0]), stream: header[1], call: binary.BigEndian.Uint32(header[2:])}, int(binary.BigEndian.Uint32(header[6:]))
	_, err = p.input.Discard(headerSize)
	return f, size, err
}

func (p *framer) payload(size, limit int) ([]byte, error) {
	if size > limit {
		return nil, fault.New(fault.TooLarge, "a frame has %d bytes, and the limit is %d", size, limit)
	}
	payload := make([]byte, size)
	_, err := io.ReadFull(p.input, payload)
	return payload, err
}

var readerType, writerType, callbackType = reflect.TypeFor[io.Reader](), reflect.TypeFor[io.Writer](), reflect.TypeFor[func()]()

// HasStreams reports whether a request has a reader, a writer or a callback set.
func HasStreams(request any) bool {
	return slices.ContainsFunc(streamsOf(reflect.ValueOf(request)), func(stream reflect.Value) bool { return !stream.IsNil() })
}

// streamsOf lists a request's readers, writers and callbacks, set or not, in an order that both ends agree on.
func streamsOf(request reflect.Value) (streams []reflect.Value) {
	for i := range request.NumField() {
		switch field := request.Field(i); {
		case field.Type() == readerType || field.Type() == writerType || field.Type() == callbackType:
			streams = append(streams, field)
		case field.Kind() == reflect.Pointer && field.Elem().Kind() == reflect.Struct:
			streams = append(streams, streamsOf(field.Elem())...)
		}
	}
	return streams
}
