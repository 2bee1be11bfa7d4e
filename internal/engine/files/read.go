package files

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io/fs"
	"math"
	"unicode/utf8"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/render/picture"
	"ctrbox/internal/guest/wire"
)

const (
	defaultPage = 48 << 10
	// defaultPageBudget holds a default page in base64. Text that needs more escapes than that comes in shorter pages.
	defaultPageBudget = 2*defaultPage*4/3 + 1024
	largestPage       = api.MaxReplyBytes / 2
	largestImageFile  = 32 << 20
)

func (c *Call) read(ctx context.Context) (*api.FileResult, error) {
	if c.Sink != nil {
		info, err := c.box.File(ctx, c.op(math.MaxInt64), nil, c.Sink)
		if err != nil {
			return nil, err
		}
		return &api.FileResult{Success: true, Size: &info.Size, Mode: fs.FileMode(info.Mode)}, nil
	}
	limit, budget := int64(defaultPage), defaultPageBudget
	if c.Limit != nil {
		limit, budget = min(*c.Limit, largestPage), api.MaxReplyBytes
	}
	// A few bytes more show whether the page ends inside a character.
	data, info, err := c.readBytes(ctx, limit+utf8.UTFMax)
	if err != nil {
		return nil, err
	}
	result := &api.FileResult{Success: true, Size: &info.Size, Mode: fs.FileMode(info.Mode)}
	if c.firstLine > 0 {
		return result, c.pageOfLines(result, data, info, int(limit), budget)
	}
	if c.Encoding == "" && c.Offset == 0 && picture.Is(data) && info.Size <= largestImageFile {
		whole, _, err := c.readBytes(ctx, info.Size)
		if err != nil {
			return nil, err
		}
		if image, ok := picture.Fit(whole, api.MaxReplyBytes-1024); ok {
			result.Images, result.ImageCount = []api.Image{image}, 1
			return result, nil
		}
	}
	return result, c.fitPage(result, data, budget, int(limit), func(limit int) int { return limit })
}

// fitPage fills in the largest page that the budget holds. end says where a page of at most limit bytes ends.
func (c *Call) fitPage(result *api.FileResult, data []byte, budget, limit int, end func(limit int) int) error {
	for ; ; limit = limit * 7 / 8 {
		if err := c.page(result, data, end(limit)); err != nil || api.ReplyBytes(result) <= budget {
			return err
		}
	}
}

func (c *Call) checkLines() error {
	switch {
	case c.Line == nil && c.Lines == nil:
		return nil
	case c.Operation != "read" || c.Offset != 0:
		return fault.New(fault.InvalidArgument, "line and lines go with read, in place of offset; leave out the one or the other")
	case c.Line != nil && *c.Line < 1 || c.Lines != nil && *c.Lines < 1:
		return fault.New(fault.InvalidArgument, "line counts from 1, and lines must be positive; correct them")
	}
	c.firstLine = *cmp.Or(c.Line, new(int64(1)))
	return nil
}

// pageOfLines ends a page with a whole line, unless the first is too long for one. data starts at that line.
func (c *Call) pageOfLines(result *api.FileResult, data []byte, info *wire.FileInfo, limit, budget int) error {
	c.Offset = info.Offset
	var end int
	var count int64
	err := c.fitPage(result, data, budget, limit, func(limit int) int {
		end, count = 0, 0
		for line := range bytes.Lines(data) {
			if end+len(line) > limit || c.Lines != nil && count == *c.Lines {
				break
			}
			end, count = end+len(line), count+1
		}
		return cmp.Or(end, limit)
	})
	switch {
	case len(data) == 0:
		result.Notes = []string{fmt.Sprintf("The file has only %d lines.", info.Lines)}
	case count == 0 && result.NextOffset > 0:
		result.Notes = []string{"The line is longer than a page. Read on from nextOffset."}
	case result.NextOffset > 0:
		result.NextLine = c.firstLine + count
	}
	return err
}

func (c *Call) readBytes(ctx context.Context, limit int64) ([]byte, *wire.FileInfo, error) {
	var data bytes.Buffer
	info, err := c.box.File(ctx, c.op(limit), nil, &data)
	return data.Bytes(), info, err
}

// page puts about limit bytes of data into the result: text up to a character's end, or else base64.
func (c *Call) page(result *api.FileResult, data []byte, limit int) error {
	end := min(limit, len(data))
	text := data[:characterEnd(data, end)]
	switch {
	case c.Encoding != "base64" && utf8.Valid(text):
		result.Data, result.Encoding, end = string(text), "utf8", len(text)
	case c.Encoding == "utf8":
		return fault.New(fault.InvalidArgument, "this part of %q is not UTF-8; read it with encoding base64, or without an encoding", c.Path)
	default:
		result.Data, result.Encoding = base64.StdEncoding.EncodeToString(data[:end]), "base64"
	}
	result.NextOffset = 0
	if next := c.Offset + int64(end); next < *result.Size {
		result.NextOffset = next
	}
	return nil
}

// characterEnd moves end back to the start of the character that it splits, or forward where nothing would be left.
func characterEnd(data []byte, end int) int {
	for back := end; back > 0 && back > end-utf8.UTFMax; back-- {
		if back == len(data) || utf8.RuneStart(data[back]) {
			return back
		}
	}
	_, size := utf8.DecodeRune(data)
	return max(end, size)
}
