// Gocache is the go command's GOCACHEPROG in the Go image, whose recipe compiles this one file.
//
// The go command wants a single, writable build cache. Gocache lays that one, GOCACHE, over the
// read-only caches that its arguments name, so a sandbox compiles neither the standard library
// nor its installed packages. All of them are in the go command's own format.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// request and response are the messages of "go doc cmd/go/internal/cacheprog".
type request struct {
	ID                 int64
	Command            string
	ActionID, OutputID []byte
	BodySize           int64
}

type response struct {
	ID            int64
	Err           string     `json:",omitempty"`
	KnownCommands []string   `json:",omitempty"`
	Miss          bool       `json:",omitempty"`
	OutputID      []byte     `json:",omitempty"`
	Size          int64      `json:",omitempty"`
	Time          *time.Time `json:",omitempty"`
	DiskPath      string     `json:",omitempty"`
}

func main() {
	caches := append([]string{os.Getenv("GOCACHE")}, os.Args[1:]...)
	if err := serve(os.Stdin, os.Stdout, caches); err != nil {
		fmt.Fprintln(os.Stderr, "gocache:", err)
		os.Exit(1)
	}
}

// serve answers requests until they end. Only the first cache is written.
func serve(in io.Reader, out io.Writer, caches []string) error {
	requests, responses := json.NewDecoder(bufio.NewReader(in)), json.NewEncoder(out)
	answer := response{KnownCommands: []string{"get", "put"}}
	for {
		if err := responses.Encode(answer); err != nil {
			return err
		}
		var next request
		if err := requests.Decode(&next); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var body []byte
		if next.BodySize > 0 {
			if err := requests.Decode(&body); err != nil {
				return err
			}
		}
		if next.Command == "put" {
			answer = put(caches[0], next, body)
		} else {
			answer = get(caches, next.ActionID)
		}
		answer.ID = next.ID
	}
}

func get(caches []string, action []byte) response {
	for _, cache := range caches {
		entry, err := os.ReadFile(pathOf(cache, action, "a"))
		if err != nil {
			continue
		}
		var id, output []byte
		var size, nanoseconds int64
		if _, err := fmt.Sscanf(string(entry), "v1 %x %x %d %d", &id, &output, &size, &nanoseconds); err != nil {
			continue
		}
		data, written := pathOf(cache, output, "d"), time.Unix(0, nanoseconds)
		if info, err := os.Stat(data); err == nil && info.Size() == size {
			return response{OutputID: output, Size: size, Time: &written, DiskPath: data}
		}
	}
	return response{Miss: true}
}

func put(cache string, item request, body []byte) response {
	data := pathOf(cache, item.OutputID, "d")
	entry := fmt.Appendf(nil, "v1 %x %x %20d %20d\n", item.ActionID, item.OutputID, len(body), time.Now().UnixNano())
	err := replace(data, body)
	if err == nil {
		err = replace(pathOf(cache, item.ActionID, "a"), entry)
	}
	if err != nil {
		return response{Err: err.Error()}
	}
	return response{DiskPath: data}
}

// pathOf names an action's entry (kind "a") or an output's data (kind "d").
func pathOf(cache string, id []byte, kind string) string {
	return filepath.Join(cache, fmt.Sprintf("%.1x", id), fmt.Sprintf("%x-%s", id, kind))
}

// replace writes a file atomically, because several go commands may share the cache.
func replace(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	draft := fmt.Sprintf("%s.%d", path, os.Getpid())
	if err := os.WriteFile(draft, content, 0o644); err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	return os.Rename(draft, path)
}
