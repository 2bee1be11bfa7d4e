package files

import (
	"context"
	"io/fs"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/guest/wire"
)

// treePage keeps a page of entries with all their details within one message of the agent's.
const treePage = 500

// Tree does a request whose paths have been checked.
func Tree(ctx context.Context, box Workspace, request api.TreeRequest) (*api.TreeResult, error) {
	ctx, cancel := context.WithTimeout(ctx, fileTimeout)
	defer cancel()
	info, err := box.File(ctx, wire.FileOp{
		Operation: request.Operation, Path: wire.EscapeName(request.Path), To: wire.EscapeName(request.To), Offset: request.Offset, Limit: treePage,
		Recursive: request.Depth > 1, Depth: request.Depth, Details: true, Watcher: request.Watcher,
	}, nil, nil)
	if err != nil {
		return nil, err
	}
	result := &api.TreeResult{More: info.More, Watcher: info.Watcher}
	for _, found := range info.Entries {
		entry := api.TreeEntry{
			Name: wire.UnescapeName(found.Name), Mode: fs.FileMode(found.Mode), Size: found.Size,
			Target: wire.UnescapeName(found.Target), Attributes: found.Attributes, Change: found.Change,
		}
		if entry.Mode != fs.ModeIrregular {
			entry.ModifiedAt = time.UnixMilli(found.ModifiedAt)
		}
		result.Entries = append(result.Entries, entry)
	}
	return result, nil
}
