package testbed

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"
)

// WriteHostFile writes a file on the host, with its folders, and returns its path.
func WriteHostFile(t testing.TB, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

// FileOp returns the arguments of sandbox_file_ops. more holds further names and values in turn.
func FileOp(session, operation, path string, more ...any) Args {
	return withPairs(Args{"session": session, "operation": operation, "path": path}, more)
}

func withPairs(args Args, more []any) Args {
	for i := 0; i < len(more); i += 2 {
		args[more[i].(string)] = more[i+1]
	}
	return args
}

// FilePage is the result of reading a file.
type FilePage struct {
	Data, Encoding   string
	Size, NextOffset int
}

// ReadText reads all of a file's pages, whatever their encoding.
func ReadText(server *Server, session, path string, more ...any) string {
	server.T.Helper()
	var whole []byte
	for offset := 0; ; {
		var page FilePage
		server.Do("sandbox_file_ops", FileOp(session, "read", path, append(more, "offset", offset)...), &page)
		data := []byte(page.Data)
		if page.Encoding == "base64" {
			data, _ = base64.StdEncoding.DecodeString(page.Data)
		}
		if whole, offset = append(whole, data...), page.NextOffset; offset == 0 {
			return string(whole)
		}
	}
}

// WriteText writes a file in a session.
func WriteText(server *Server, session, path, content string) {
	server.T.Helper()
	server.Do("sandbox_file_ops", FileOp(session, "write", path, "content", content), nil)
}
