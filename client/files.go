package client

import (
	"context"
	"time"
)

const (
	// These keep each message well within the daemon's default limits.
	readPage  = 300 << 10
	writePart = 16 << 20
	listPage  = 2000
)

// FileInfo is one name in a folder. Its Type is "file", "directory", "symlink" or "other".
type FileInfo struct {
	Name, Type string
	Size       int64
	ModifiedAt time.Time
}

func (s *Session) fileOp(ctx context.Context, operation, path string, more fields, result any) error {
	more["session"], more["operation"], more["path"] = s.Name, operation, path
	_, err := s.client.call(ctx, "sandbox_file_ops", more, result)
	return err
}

// pages joins the pages of a read or a list.
func pages[T any](ctx context.Context, s *Session, operation, path string, more fields) (all []T, _ error) {
	for {
		var page struct {
			Data       []T
			NextOffset int64
		}
		if err := s.fileOp(ctx, operation, path, more, &page); err != nil {
			return nil, err
		}
		if all, more["offset"] = append(all, page.Data...), page.NextOffset; page.NextOffset == 0 {
			return all, nil
		}
	}
}

// ReadFile returns a file's bytes. A path is relative to the workspace, or lies in that, in /tmp or in ~.
func (s *Session) ReadFile(ctx context.Context, path string) ([]byte, error) {
	return pages[byte](ctx, s, "read", path, fields{"encoding": "base64", "limit": readPage})
}

// List returns the names in a folder, and with recursive all below it.
func (s *Session) List(ctx context.Context, path string, recursive bool) ([]FileInfo, error) {
	return pages[FileInfo](ctx, s, "list", path, fields{"recursive": recursive, "limit": listPage})
}

// WriteFile writes a file, and makes its folders. One of up to 16 MiB is replaced in a single step.
func (s *Session) WriteFile(ctx context.Context, path string, content []byte) error {
	for sent := 0; sent == 0 || sent < len(content); sent += writePart {
		part := append([]byte{}, content[sent:min(len(content), sent+writePart)]...)
		if err := s.fileOp(ctx, "write", path, fields{"encoding": "base64", "content": part, "append": sent > 0}, &struct{}{}); err != nil {
			return err
		}
	}
	return nil
}

// Remove deletes a file or an empty folder, and with recursive any folder.
func (s *Session) Remove(ctx context.Context, path string, recursive bool) error {
	return s.fileOp(ctx, "delete", path, fields{"recursive": recursive}, &struct{}{})
}
