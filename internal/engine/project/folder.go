// Package project reads a project's manifests from a session's workspace. It goes through the agent, and trusts none of what it gets.
package project

import (
	"bytes"
	"context"
	"io/fs"
	"path"
	"strings"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/files"
	"ctrbox/internal/guest/wire"
	"ctrbox/runtimes"
)

// The bounds on reading one project.
const (
	maxFiles = 2000
	maxBytes = 32 << 20
	// maxLookups counts the files that are asked for, and the names that are listed.
	maxLookups  = 100_000
	listPage    = 2000
	readTimeout = 40 * time.Second
)

// folder is a runtimes.ProjectFolder. It keeps its first failure, and finds nothing after that.
type folder struct {
	ask  func(op wire.FileOp, sink *bytes.Buffer) (*wire.FileInfo, error)
	path string

	files, lookups int
	bytes          int64
	err            error
}

func openFolder(ctx context.Context, box files.Workspace, name string) *folder {
	return &folder{path: name, ask: func(op wire.FileOp, sink *bytes.Buffer) (*wire.FileInfo, error) { return box.File(ctx, op, nil, sink) }}
}

// do returns nil for a path that does not exist, and after a failure.
func (f *folder) do(op wire.FileOp, sink *bytes.Buffer) *wire.FileInfo {
	if f.err != nil || !fs.ValidPath(op.Path) {
		return nil
	}
	op.Path = path.Join(f.path, op.Path)
	info, err := f.ask(op, sink)
	if f.lookups++; err == nil {
		f.lookups += len(info.Entries)
	} else if !fault.Is(err, fault.NotFound) {
		f.err = err
	}
	if f.err == nil && f.lookups > maxLookups {
		f.err = fault.New(fault.TooLarge, "the search for manifests passed %d names, which is the limit; narrow the workspace's patterns", maxLookups)
	}
	if err != nil || f.err != nil {
		return nil
	}
	return info
}

func (f *folder) Read(name string) ([]byte, bool) {
	var content bytes.Buffer
	if f.do(wire.FileOp{Operation: "read", Path: name, Limit: maxBytes - f.bytes + 1}, &content) == nil {
		return nil, false
	}
	if f.files, f.bytes = f.files+1, f.bytes+int64(content.Len()); f.files > maxFiles || f.bytes > maxBytes {
		f.err = fault.New(fault.TooLarge,
			"with %.200q the project's manifests pass the limit of %d files or %d MiB; give a part of it as project", name, maxFiles, maxBytes>>20)
		return nil, false
	}
	return content.Bytes(), true
}

func (f *folder) List(name string) (files, folders []string) {
	for offset := int64(0); ; offset += listPage {
		info := f.do(wire.FileOp{Operation: "list", Path: name, Offset: offset, Limit: listPage}, new(bytes.Buffer))
		if info == nil || !fs.FileMode(info.Mode).IsDir() {
			return nil, nil
		}
		for _, entry := range info.Entries {
			switch {
			case !fs.ValidPath(entry.Name) || entry.Name == "." || strings.Contains(entry.Name, "/"):
			case fs.FileMode(entry.Mode).IsDir():
				folders = append(folders, entry.Name)
			default:
				files = append(files, entry.Name)
			}
		}
		if !info.More {
			return files, folders
		}
	}
}

var _ runtimes.ProjectFolder = (*folder)(nil)
