package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
)

const (
	fileTimeout = 45 * time.Second
	// copyTimeout is for a whole file that the caller streams.
	copyTimeout    = time.Hour
	defaultEntries = 300
	mostEntries    = 5000
)

var fileEvents = map[string]audit.Type{"read": audit.FileRead, "list": audit.FileRead, "write": audit.FileWrite, "delete": audit.FileDelete}

// fileCall is one operation on a session's workspace, checked.
type fileCall struct {
	api.FileRequest
	content []byte
	box     *sandbox.Sandbox
}

// File does one operation of sandbox_file_ops.
func (e *Engine) File(ctx context.Context, request api.FileRequest) (*api.FileResult, error) {
	return answerWithNote(ctx, e, e.file, request, func(r *api.FileResult) *[]string { return &r.Notes })
}

func (e *Engine) file(ctx context.Context, request api.FileRequest) (result *api.FileResult, err error) {
	call, err := newFileCall(request)
	if err != nil {
		return nil, err
	}
	b, ref, leave, err := e.enter(ctx, request.Session, session.Quick)
	if err != nil {
		return nil, err
	}
	defer leave()
	if err := e.needTrail(); err != nil {
		return nil, err
	}
	if call.Operation == "write" {
		if err := b.dir.CheckSpace(int64(len(call.content))); err != nil {
			return nil, err
		}
	}
	s, err := b.sessions.Use(ctx, ref, func(s *session.Session) (err error) {
		call.box = s.Box
		result, err = call.do(ctx)
		return err
	})
	if s == nil {
		return nil, err
	}
	if errors.Is(err, sandbox.ErrLost) {
		err = b.lostDuringFileCall(ctx, s, err)
	}
	e.recordFileCall(subjectOf(&s.Record), call, result, err)
	return result, err
}

func (b *backend) lostDuringFileCall(ctx context.Context, s *session.Session, cause error) error {
	if s.Box.Paused() {
		return fault.New(fault.Paused, "the session %q was paused during this operation; resume it, and repeat the operation", s.Name)
	}
	return cmp.Or(b.abandon(ctx, s), fault.Wrap(cause, fault.Unavailable, "the session's sandbox ended during the operation; its files remain, so repeat the operation"))
}

func (e *Engine) recordFileCall(who subject, call *fileCall, result *api.FileResult, err error) {
	about := details{"operation": call.Operation, "path": call.Path}
	switch {
	case fault.Is(err, fault.Blocked):
		e.record(who.failure(audit.SecurityViolation, audit.Warn, about, err.Error()))
	case err != nil:
		e.record(who.failure(fileEvents[call.Operation], audit.Info, about, err.Error()))
	default:
		if result.Size != nil {
			about["size"] = *result.Size
		}
		e.record(who.event(fileEvents[call.Operation], about))
	}
}

func newFileCall(request api.FileRequest) (call *fileCall, err error) {
	call = &fileCall{FileRequest: request}
	if call.Operation, err = choice("operation", request.Operation, api.Choices(request, "Operation")...); err != nil {
		return nil, err
	}
	if request.Encoding != "" {
		if call.Encoding, err = choice("encoding", strings.ReplaceAll(request.Encoding, "-", ""), api.Choices(request, "Encoding")...); err != nil {
			return nil, err
		}
	}
	if call.Operation == "list" && (call.Path == "" || call.Path == "/") {
		call.Path = "."
	}
	if err := checkPath(call.Path); err != nil {
		return nil, err
	}
	if call.Offset < 0 || call.Limit != nil && *call.Limit <= 0 {
		return nil, fault.New(fault.InvalidArgument, "offset cannot be negative, and limit must be positive; leave them out for the first page")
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
		call.content, err = decodeBase64(*call.Content)
		return call, err
	}
	call.content = []byte(*call.Content)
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

func (c *fileCall) do(ctx context.Context) (*api.FileResult, error) {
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
	case "write":
		info, err := c.box.File(ctx, c.op(0), cmp.Or[io.Reader](c.Source, bytes.NewReader(c.content)), nil)
		if err != nil {
			return nil, err
		}
		return &api.FileResult{Success: true, Size: &info.Size}, nil
	default:
		_, err := c.box.File(ctx, c.op(0), nil, nil)
		return &api.FileResult{Success: err == nil}, err
	}
}

func (c *fileCall) op(limit int64) wire.FileOp {
	return wire.FileOp{Operation: c.Operation, Path: c.Path, Offset: c.Offset, Limit: limit, Append: c.Append, Recursive: c.Recursive, Mode: uint32(c.Mode)}
}

func (c *fileCall) list(ctx context.Context) (*api.FileResult, error) {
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
		entries[i] = api.FileEntry{Name: entry.Name, Type: fileType(fs.FileMode(entry.Mode)), Size: entry.Size, ModifiedAt: api.Timestamp(time.UnixMilli(entry.ModifiedAt))}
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
