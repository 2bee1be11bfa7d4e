// Package files does the operations of sandbox_file_ops, and fits what they read into a reply. It also hands a call's outputs over.
package files

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"io"
	"io/fs"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/guest/wire"
)

const (
	fileTimeout = 45 * time.Second
	// copyTimeout is for a whole file that the caller streams.
	copyTimeout    = time.Hour
	defaultEntries = 300
	mostEntries    = 5000
)

// Workspace is a session's sandbox.
type Workspace interface {
	File(ctx context.Context, op wire.FileOp, content io.Reader, sink io.Writer) (*wire.FileInfo, error)
}

// Call is one operation on a workspace, checked.
type Call struct {
	api.FileRequest
	// Bytes is the decoded Content of a write.
	Bytes []byte
	box   Workspace
	// firstLine is set for a read by lines.
	firstLine int64
}

// Parse checks a request.
func Parse(request api.FileRequest) (call *Call, err error) {
	call = &Call{FileRequest: request}
	if call.Operation, err = params.Choice(request, "Operation", request.Operation); err != nil {
		return nil, err
	}
	if request.Encoding != "" {
		if call.Encoding, err = params.Choice(request, "Encoding", strings.ReplaceAll(request.Encoding, "-", "")); err != nil {
			return nil, err
		}
	}
	if call.Operation == "list" && (call.Path == "" || call.Path == "/") {
		call.Path = "."
	}
	if err := params.Path(call.Path); err != nil {
		return nil, err
	}
	if call.Offset < 0 || call.Limit != nil && *call.Limit <= 0 {
		return nil, fault.New(fault.InvalidArgument, "offset cannot be negative, and limit must be positive; leave them out for the first page")
	}
	if err := call.checkLines(); err != nil {
		return nil, err
	}
	if call.Operation == "edit" {
		return call, call.checkEdit()
	} else if call.Old != "" || call.New != nil && *call.New != "" {
		return nil, fault.New(fault.InvalidArgument, "old and new go with the operation edit, not %s; change the operation, or leave them out", call.Operation)
	}
	if call.Operation != "write" || call.Source != nil || call.Mode.IsDir() {
		return call, nil
	}
	switch {
	case call.Content == nil:
		return nil, fault.New(fault.InvalidArgument, `content is missing; give the file's content, or "" for an empty file`)
	case call.Offset != 0:
		return nil, fault.New(fault.InvalidArgument, "write takes no offset; write the whole file, or set append")
	case strings.HasSuffix(call.Path, "/"):
		return nil, fault.New(fault.InvalidArgument, "the path %q names a folder; name a file in it, and the folder is made too", call.Path)
	case call.Encoding == "base64":
		call.Bytes, err = decodeBase64(*call.Content)
		return call, err
	}
	call.Bytes = []byte(*call.Content)
	return call, nil
}

// decodeBase64 also takes line breaks, missing padding, the URL alphabet and a data URL.
func decodeBase64(text string) ([]byte, error) {
	if _, data, found := strings.Cut(text, ";base64,"); found && strings.HasPrefix(text, "data:") {
		text = data
	}
	text = strings.NewReplacer("-", "+", "_", "/", " ", "", "\t", "").Replace(text)
	content, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "=\r\n"))
	if err != nil {
		return nil, fault.New(fault.InvalidArgument, "content is not valid base64 (%v); correct it, or leave encoding out to write text", err)
	}
	return content, nil
}

// Do carries the operation out.
func (c *Call) Do(ctx context.Context, box Workspace) (*api.FileResult, error) {
	c.box = box
	limit := fileTimeout
	if c.Source != nil || c.Sink != nil {
		limit = copyTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	switch c.Operation {
	case "read":
		return c.read(ctx)
	case "list":
		return c.list(ctx)
	case "edit":
		return c.edit(ctx)
	case "write":
		info, err := c.box.File(ctx, c.op(0), cmp.Or[io.Reader](c.Source, bytes.NewReader(c.Bytes)), nil)
		if err != nil {
			return nil, err
		}
		return &api.FileResult{Success: true, Size: &info.Size}, nil
	default:
		_, err := c.box.File(ctx, c.op(0), nil, nil)
		return &api.FileResult{Success: err == nil}, err
	}
}

func (c *Call) op(limit int64) wire.FileOp {
	return wire.FileOp{
		Operation: c.Operation, Path: c.Path, Offset: c.Offset, Line: c.firstLine, Limit: limit, Append: c.Append, Recursive: c.Recursive, Mode: uint32(c.Mode),
		Attributes: c.Attributes,
	}
}

func (c *Call) list(ctx context.Context) (*api.FileResult, error) {
	limit, budget := int64(defaultEntries), api.DefaultReplyBytes
	if c.Limit != nil {
		limit, budget = min(*c.Limit, mostEntries), api.MaxReplyBytes
	}
	info, err := c.box.File(ctx, c.op(limit), nil, nil)
	if err != nil {
		return nil, err
	}
	entries := make([]api.FileEntry, len(info.Entries))
	for i, entry := range info.Entries {
		modified := api.Timestamp(time.UnixMilli(entry.ModifiedAt))
		entries[i] = api.FileEntry{Name: entry.Name, Type: fileType(fs.FileMode(entry.Mode)), Size: entry.Size, ModifiedAt: modified}
	}
	for len(entries) > 0 && api.ReplyBytes(entries) > budget-1024 {
		entries, info.More = entries[:len(entries)*3/4], true
	}
	result := &api.FileResult{Success: true, Data: entries, Mode: fs.FileMode(info.Mode)}
	if info.More {
		result.NextOffset = c.Offset + int64(len(entries))
	}
	// A recursive list stops at the end of its page, so it does not know the total.
	if !c.Recursive {
		result.Size = &info.Size
	}
	return result, nil
}

func fileType(mode fs.FileMode) string {
	switch mode.Type() {
	case 0:
		return "file"
	case fs.ModeDir:
		return "directory"
	case fs.ModeSymlink:
		return "symlink"
	default:
		return "other"
	}
}
