package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func frameOf(kind Kind, payload string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(payload))), payload...)
}

// FuzzReceive gives the server's reader any bytes that an agent could send.
func FuzzReceive(f *testing.F) {
	reply := frameOf(Message, `{"Version":1,"Outcome":{"Stdout":{"Head":"b2vi","Tail":"gg==","Size":9},"Notes":["a,\"b"]}}`)
	for _, seed := range [][]byte{
		nil, reply, reply[:3], reply[:len(reply)-1], slices.Concat(frameOf(Stdout, "out"), frameOf(Stderr, ""), reply),
		frameOf(Data, "x"), frameOf(0, ""), frameOf(Message, "null"), frameOf(Message, `{"Outcome":{"Stdout":{"Head":"eHl6","Size":-1}}}`),
		frameOf(Message, `{"File":{"Entries":[{},{}]},"Fault":{"code":7}}`), {byte(Message), 0xff, 0xff, 0xff, 0xff},
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		var got Reply
		var streamed bytes.Buffer
		conn := NewConn(bytes.NewBuffer(bytes.Clone(sent)))
		err := conn.Receive(&got, &streamed, &streamed)
		if err != nil && !errors.Is(err, ErrProtocol) && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("an error of no known kind: %v", err)
		}
		if cap(conn.frame) > MaxFrame || streamed.Len() > len(sent) {
			t.Errorf("%d bytes made a frame of %d and output of %d", len(sent), cap(conn.frame), streamed.Len())
		}
		if err == nil && got.Outcome != nil {
			kept := got.Outcome.Stdout.Within(2)
			if text, _ := kept.Text(); len(kept.Head)+len(kept.Tail) > 2 || !utf8.ValidString(text) {
				t.Errorf("%+v is shown as %q", kept, text)
			}
		}
	})
}

// FuzzBody checks that a body arrives whole, and that one which is cut off anywhere is never taken for whole.
func FuzzBody(f *testing.F) {
	f.Add([]byte(nil), uint(0))
	f.Add([]byte("body"), uint(9))
	f.Add(frameOf(Data, ""), uint(5))
	f.Add(make([]byte, chunkBytes+1), uint(headerSize+chunkBytes))
	f.Fuzz(func(t *testing.T, body []byte, cut uint) {
		var stream bytes.Buffer
		conn := NewConn(&stream)
		if err := errors.Join(conn.QueueBody(body), conn.Flush()); err != nil {
			t.Fatal(err)
		}
		short := bytes.Clone(stream.Bytes()[:cut%uint(stream.Len())])
		if got, err := io.ReadAll(conn.Body()); err != nil || !bytes.Equal(got, body) {
			t.Errorf("%q arrived as %q, %v", body, got, err)
		}
		if got, err := io.ReadAll(NewConn(bytes.NewBuffer(short)).Body()); err == nil {
			t.Errorf("a body cut off after %d bytes arrived as %q", len(short), got)
		}
	})
}

// FuzzCapture checks that a stream's ends and size are kept, however it is split into writes.
func FuzzCapture(f *testing.F) {
	f.Add([]byte("short"), uint8(16), uint8(1))
	f.Add([]byte("€€€€€€€€"), uint8(7), uint8(2))
	f.Add([]byte("x\xfey\xe2\x82"), uint8(0), uint8(200))
	f.Fuzz(func(t *testing.T, stream []byte, limit, step uint8) {
		capture := Capture{Limit: int(limit)}
		for part := range slices.Chunk(stream, int(step)+1) {
			_, _ = capture.Write(part)
		}
		got := capture.Take()
		if got.Size != int64(len(stream)) || len(got.Head)+len(got.Tail) != min(len(stream), int(limit)) ||
			!bytes.HasPrefix(stream, got.Head) || !bytes.HasSuffix(stream, got.Tail) {
			t.Errorf("%q was kept as %+v", stream, got)
		}
		if text, valid := got.Text(); !utf8.ValidString(text) || utf8.Valid(stream) && !valid {
			t.Errorf("%q is shown as %q, valid: %t", stream, text, valid)
		}
	})
}

func TestAMessageHasBoundedValuesAndAnyText(t *testing.T) {
	conn := NewConn(&bytes.Buffer{})
	if err := conn.Send(make([]int, maxValues+2)); !errors.Is(err, ErrProtocol) {
		t.Errorf("sending too many values gives %v", err)
	}
	var text string
	commas := strings.Repeat(`\",`, maxValues+2)
	if err := errors.Join(conn.Send(commas), conn.Receive(&text, nil, nil)); err != nil || text != commas {
		t.Errorf("text with many commas gives %v", err)
	}
	crowd := NewConn(bytes.NewBuffer(frameOf(Message, `["\\",`+strings.Repeat(`"",`, maxValues)+`""]`)))
	if err := crowd.Receive(new([]string), nil, nil); !errors.Is(err, ErrProtocol) {
		t.Errorf("receiving too many values gives %v", err)
	}
}
