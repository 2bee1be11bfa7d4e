// Package wire is the protocol between the server and a sandbox's agent.
//
// A connection carries one exchange at a time, and is dropped when one fails, so no half-read state is left behind.
// Each frame is a kind, a length, and that many bytes. The server sends a Request and then its
// bodies (byte streams, such as files); the agent sends any streamed output and then one Reply. Neither side trusts a length.
package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
)

// Kind says what a frame holds.
type Kind byte

// A body is Data frames, ended by an empty one.
const (
	Message Kind = iota + 1
	Data
	Stdout
	Stderr
)

const (
	// MaxFrame bounds what a peer can make the reader allocate.
	MaxFrame   = 8 << 20
	chunkBytes = 64 << 10
	headerSize = 5
	// maxValues bounds a message's list items and fields. Decoded, each takes many times the bytes that it came in.
	maxValues = 1 << 16
)

// ErrProtocol marks bytes that are not this protocol.
var ErrProtocol = errors.New("protocol violation")

var errTooManyValues = fmt.Errorf("%w: a message of more than %d values", ErrProtocol, maxValues)

// Conn reads and writes frames. One goroutine may read while any number write.
type Conn struct {
	reader *bufio.Reader
	frame  []byte
	// watching, if set, is closed when Watch no longer uses the reader.
	watching chan struct{}

	mu     sync.Mutex
	writer *bufio.Writer
}

// NewConn speaks the protocol on a stream.
func NewConn(stream io.ReadWriter) *Conn {
	return &Conn{reader: bufio.NewReaderSize(stream, 1024), writer: bufio.NewWriterSize(stream, 2048)}
}

// Watch returns a channel that closes when the peer sends more or goes away. It counts as reading, and consumes nothing.
func (c *Conn) Watch() <-chan struct{} {
	watching := make(chan struct{})
	c.watching = watching
	go func() {
		_, _ = c.reader.Peek(1)
		close(watching)
	}()
	return watching
}

// Read returns the next frame. Its bytes are valid until the next Read.
func (c *Conn) Read() (Kind, []byte, error) {
	if c.watching != nil {
		<-c.watching
		c.watching = nil
	}
	var header [headerSize]byte
	if _, err := io.ReadFull(c.reader, header[:]); err != nil {
		return 0, nil, err
	}
	kind, length := Kind(header[0]), int(binary.BigEndian.Uint32(header[1:]))
	if kind < Message || kind > Stderr || length > MaxFrame {
		return 0, nil, fmt.Errorf("%w: a frame of kind %d and %d bytes", ErrProtocol, kind, length)
	}
	if cap(c.frame) < length {
		c.frame = make([]byte, length)
	}
	_, err := io.ReadFull(c.reader, c.frame[:length])
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return kind, c.frame[:length], err
}

// Receive reads a message. Output that comes before it goes to stdout and stderr, and is a violation where they are nil.
func (c *Conn) Receive(message any, stdout, stderr io.Writer) error {
	for {
		kind, payload, err := c.Read()
		switch {
		case err != nil:
			return err
		case kind == Message && hasTooManyValues(payload):
			return errTooManyValues
		case kind == Message:
			if err := json.Unmarshal(payload, message); err != nil {
				return fmt.Errorf("%w: %w", ErrProtocol, err)
			}
			return nil
		case kind == Stdout && stdout != nil:
			_, err = stdout.Write(payload)
		case kind == Stderr && stderr != nil:
			_, err = stderr.Write(payload)
		default:
			err = fmt.Errorf("%w: an unexpected frame of kind %d", ErrProtocol, kind)
		}
		if err != nil {
			return err
		}
	}
}

// Queue buffers a message until the next Flush.
func (c *Conn) Queue(message any) error {
	payload, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if hasTooManyValues(payload) {
		return errTooManyValues
	}
	return c.queue(Message, payload)
}

// hasTooManyValues reports whether JSON has more than maxValues commas outside its strings.
func hasTooManyValues(text []byte) bool {
	if bytes.Count(text, []byte{','}) <= maxValues {
		return false
	}
	commas, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '\\':
			i++
		case text[i] == '"':
			quoted = !quoted
		case text[i] == ',' && !quoted:
			commas++
		}
	}
	return commas > maxValues
}

// Send writes a message now.
func (c *Conn) Send(message any) error {
	if err := c.Queue(message); err != nil {
		return err
	}
	return c.Flush()
}

// QueueBody buffers a whole body until the next Flush.
func (c *Conn) QueueBody(body []byte) error {
	for chunk := range slices.Chunk(body, chunkBytes) {
		if err := c.queue(Data, chunk); err != nil {
			return err
		}
	}
	return c.queue(Data, nil)
}

// StreamBody sends a body as it is read. If reading fails, no end is sent, so the peer sees an error.
func (c *Conn) StreamBody(body io.Reader) error {
	if _, err := io.Copy(c.Writer(Data), body); err != nil {
		return err
	}
	if err := c.queue(Data, nil); err != nil {
		return err
	}
	return c.Flush()
}

// Flush writes what is queued.
func (c *Conn) Flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writer.Flush()
}

func (c *Conn) queue(kind Kind, payload []byte) error {
	if len(payload) > MaxFrame {
		return fmt.Errorf("%w: a frame of %d bytes", ErrProtocol, len(payload))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = c.writer.Write(binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(payload))))
	_, err := c.writer.Write(payload) // A bufio.Writer keeps its first error.
	return err
}

// Writer returns a writer that sends what it is given at once, in frames of one kind.
func (c *Conn) Writer(kind Kind) io.Writer { return frameWriter{c, kind} }

type frameWriter struct {
	conn *Conn
	kind Kind
}

func (w frameWriter) Write(p []byte) (int, error) {
	for sent := 0; sent < len(p); sent += chunkBytes {
		if err := w.conn.queue(w.kind, p[sent:min(len(p), sent+chunkBytes)]); err != nil {
			return sent, err
		}
	}
	return len(p), w.conn.Flush()
}

// Body returns a reader of the next body. A body that is cut off ends in an error, not in io.EOF.
func (c *Conn) Body() io.Reader { return &bodyReader{conn: c} }

type bodyReader struct {
	conn  *Conn
	rest  []byte
	ended bool
}

func (b *bodyReader) Read(p []byte) (int, error) {
	if len(b.rest) == 0 && !b.ended {
		kind, payload, err := b.conn.Read()
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err == nil && kind != Data {
			err = fmt.Errorf("%w: a frame of kind %d in a body", ErrProtocol, kind)
		}
		if err != nil {
			return 0, err
		}
		b.rest, b.ended = payload, len(payload) == 0
	}
	if b.ended {
		return 0, io.EOF
	}
	n := copy(p, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}
