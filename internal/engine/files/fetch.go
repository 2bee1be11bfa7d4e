package files

import (
	"bytes"
	"context"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
)

// Fetch reads whole files after a call, up to so many bytes together. It leaves out paths that are no regular files.
func Fetch(ctx context.Context, box Workspace, paths []string, budget int64) (map[string][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fileTimeout)
	defer cancel()
	fetched := map[string][]byte{}
	for _, path := range paths {
		var content bytes.Buffer
		info, err := box.File(ctx, wire.FileOp{Operation: "read", Path: wire.EscapeName(path), Limit: budget}, nil, &content)
		if fault.Is(err, fault.NotFound) || fault.Is(err, fault.InvalidArgument) {
			continue
		} else if err != nil {
			return nil, err
		}
		if budget -= max(info.Size, int64(content.Len())); budget < 0 {
			return nil, fault.New(fault.TooLarge, "the code ran, but the files to fetch are larger than limits.request; fetch fewer, or compress them")
		}
		fetched[path] = content.Bytes()
	}
	return fetched, nil
}
