package api

import (
	"io"
	"io/fs"
)

// FileRequest is the input of sandbox_file_ops.
type FileRequest struct {
	Session   string  `json:"session" help:"A session's name or id."`
	Operation string  `json:"operation" enum:"read,write,list,delete,edit,export" help:"What to do."`
	Path      string  `json:"path,omitempty" help:"Relative to /workspace, or in it, /tmp or ~. For list the default is the workspace."`
	Content   *string `json:"content,omitempty" help:"For write. It may be empty."`
	Encoding  string  `json:"encoding,omitempty" enum:"utf8,base64" help:"Of content, or of the data to read."`
	Offset    int64   `json:"offset,omitempty" help:"Where a page starts: a byte for read, an entry for list."`
	Limit     *int64  `json:"limit,omitempty" help:"The page's size: bytes for read (default 49152), entries for list (default 300, at most 5000)."`
	Append    bool    `json:"append,omitempty" help:"For write: add to the end of the file."`
	Recursive bool    `json:"recursive,omitempty" help:"For list and delete: include everything below a folder."`
	Line      *int64  `json:"line,omitempty" help:"For read: the first line, from 1."`
	Lines     *int64  `json:"lines,omitempty" help:"For read: how many lines."`
	Old       string  `json:"old,omitempty" help:"For edit: the exact text to replace."`
	New       *string `json:"new,omitempty" help:"For edit: its replacement."`
	All       bool    `json:"all,omitempty" help:"For edit: replace every match."`

	// Handover takes the files of export; see HandoverTerms.
	Handover io.Writer `json:"-"`
	// Source, if set, replaces Content, and has no limit but the workspace's. Sink, if set, takes a whole file's bytes.
	Source io.Reader `json:"-"`
	Sink   io.Writer `json:"-"`
	// Mode, if set, gives a written file its permissions. With fs.ModeDir, write makes a folder.
	Mode fs.FileMode `json:"-" cbor:"mode"`
	// Attributes become a written file's extended attributes, after "user.".
	Attributes map[string]string `json:"-" cbor:"attributes,omitempty" relay:"replicas"`
}

// FileResult is the output of sandbox_file_ops.
type FileResult struct {
	Success bool `json:"success"`
	// Data is a string for read, and a []FileEntry for list.
	Data       any          `json:"data,omitempty" help:"For read, the page as a string. For list, an array of {name, type, size, modifiedAt}."`
	Error      string       `json:"error,omitempty" help:"Why it was refused."`
	Encoding   string       `json:"encoding,omitempty" help:"Of data: utf8 or base64."`
	Size       *int64       `json:"size,omitempty" help:"The whole file's bytes, or a folder's entries."`
	NextOffset int64        `json:"nextOffset,omitempty" help:"The offset of the next page, if there is one."`
	Notes      []string     `json:"notes,omitempty" help:"What was left out, and the like."`
	NextLine   int64        `json:"nextLine,omitempty" help:"After a read by lines: the next line, if there is one."`
	Replaced   int          `json:"replaced,omitempty" help:"For edit: how many matches were replaced."`
	Files      []HandedFile `json:"files,omitempty" help:"For export: what was handed to the user."`
	ImageCount int          `json:"images,omitempty" cbor:"imageCount" help:"1 where the file comes as an image block."`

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
