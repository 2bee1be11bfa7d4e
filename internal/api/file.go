package api

import (
	"io"
	"io/fs"
)

// FileRequest is the input of sandbox_file_ops.
type FileRequest struct {
	Session   string  `json:"session" help:"A session's name or id."`
	Operation string  `json:"operation" enum:"read,write,list,delete" help:"What to do."`
	Path      string  `json:"path,omitempty" help:"Relative to /workspace, or absolute within it. For list the default is the workspace."`
	Content   *string `json:"content,omitempty" help:"For write. It may be empty."`
	Encoding  string  `json:"encoding,omitempty" enum:"utf8,base64" help:"Of content, or of the data to read."`
	Offset    int64   `json:"offset,omitempty" help:"Where a page starts: a byte for read, an entry for list."`
	Limit     *int64  `json:"limit,omitempty" help:"The page's size: bytes for read (default 49152), entries for list (default 300, at most 5000)."`
	Append    bool    `json:"append,omitempty" help:"For write: add to the end of the file."`
	Recursive bool    `json:"recursive,omitempty" help:"For list and delete: include everything below a folder."`

	// Source, if set, replaces Content, and has no limit but the workspace's. Sink, if set, takes a whole file's bytes.
	Source io.Reader `json:"-"`
	Sink   io.Writer `json:"-"`
	// Mode, if set, gives a written file its permissions. With fs.ModeDir, write makes a folder.
	Mode fs.FileMode `json:"-" cbor:"mode"`
}

// FileResult is the output of sandbox_file_ops.
type FileResult struct {
	Success bool `json:"success"`
	// Data is a string for read, and a []FileEntry for list.
	Data       any      `json:"data,omitempty" help:"For read, the page as a string. For list, an array of {name, type, size, modifiedAt}."`
	Error      string   `json:"error,omitempty" help:"Why it was refused."`
	Encoding   string   `json:"encoding,omitempty" help:"Of data: utf8 or base64."`
	Size       *int64   `json:"size,omitempty" help:"The whole file's bytes, or a folder's entries."`
	NextOffset int64    `json:"nextOffset,omitempty" help:"The offset of the next page, if there is one."`
	Notes      []string `json:"notes,omitempty" help:"Set if the call could not be audited."`

	Images []Image `json:"-" cbor:"images"`
	// Mode is that of the path that was read or listed.
	Mode fs.FileMode `json:"-" cbor:"mode"`
}

// FileEntry is one name in a folder. Its Type is "file", "directory", "symlink" or "other".
type FileEntry struct {
	Name       string `json:"name"`
	Type       string `json:"type"`
	Size       int64  `json:"size"`
	ModifiedAt string `json:"modifiedAt"`
}
