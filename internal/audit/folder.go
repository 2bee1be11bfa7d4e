package audit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	folderMode = 0o700
	openMode   = 0o600
	// sealedMode tells every writer that a segment takes no more events.
	sealedMode = 0o400

	segmentPrefix = "audit-"
	segmentSuffix = ".jsonl"

	// clockSlack covers the coarser clock that stamps files.
	clockSlack = time.Second
	chunkBytes = 64 << 10
)

// folder is the log's directory.
type folder string

// position lies just after a whole line.
type position struct {
	Segment int   `json:"segment"`
	Offset  int64 `json:"offset"`
}

func (f folder) path(segment int) string {
	return filepath.Join(string(f), fmt.Sprintf("%s%08d%s", segmentPrefix, segment, segmentSuffix))
}

// segments returns the segments' numbers, oldest first.
func (f folder) segments() ([]int, error) {
	entries, err := os.ReadDir(string(f))
	if err != nil {
		return nil, unlessMissing(err)
	}
	var numbers []int
	for _, entry := range entries {
		digits, hasPrefix := strings.CutPrefix(entry.Name(), segmentPrefix)
		digits, hasSuffix := strings.CutSuffix(digits, segmentSuffix)
		if number, err := strconv.Atoi(digits); hasPrefix && hasSuffix && err == nil && number > 0 {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, nil
}

// prune removes segments last written before a time, but never the newest, from which numbering goes on.
// What it cannot remove waits for the next rotation.
func (f folder) prune(before time.Time) {
	numbers, _ := f.segments()
	for _, number := range numbers[:max(len(numbers)-1, 0)] {
		if !f.endsBefore(number, before) {
			return
		}
		_ = os.Remove(f.path(number))
	}
}

func (f folder) endsBefore(segment int, t time.Time) bool {
	info, err := os.Stat(f.path(segment))
	return err == nil && info.ModTime().Add(clockSlack).Before(t)
}

// wasTruncated reports whether the log was emptied or cut since it reached a position.
func (f folder) wasTruncated(at position, segments []int) bool {
	if info, err := os.Stat(f.path(at.Segment)); err == nil {
		return info.Size() < at.Offset
	}
	return len(segments) == 0 || segments[len(segments)-1] < at.Segment
}

// forward visits the events of the given segments that come after a position, and moves it past them.
// A segment is complete if a later one was listed before it is read.
func (f folder) forward(at *position, segments []int, visit func(Event)) error {
	for _, number := range segments {
		if number > at.Segment {
			*at = position{Segment: number}
		}
		if number == at.Segment {
			if err := f.finishSegment(at, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f folder) finishSegment(at *position, visit func(Event)) error {
	file, err := os.Open(f.path(at.Segment))
	if err != nil {
		return unlessMissing(err)
	}
	defer func() { _ = file.Close() }()
	lines := bufio.NewReaderSize(io.NewSectionReader(file, at.Offset, math.MaxInt64-at.Offset), chunkBytes)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // What is left is still being written, or torn.
		}
		if err != nil {
			return err
		}
		at.Offset += int64(len(line))
		if event, ok := decode(line); ok {
			visit(event)
		}
	}
}

// backward visits a segment's lines before an offset, last first, until visit returns false.
func (f folder) backward(segment int, before int64, visit func(line []byte) bool) error {
	file, err := os.Open(f.path(segment))
	if err != nil {
		return unlessMissing(err)
	}
	defer func() { _ = file.Close() }()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	var rest []byte
	for end := min(size, before); end > 0; {
		start := max(end-chunkBytes, 0)
		chunk := make([]byte, end-start, int(end-start)+len(rest))
		if _, err := file.ReadAt(chunk, start); err != nil {
			return err
		}
		rest, end = append(chunk, rest...), start
		for cut := bytes.LastIndexByte(rest, '\n'); cut >= 0; cut = bytes.LastIndexByte(rest, '\n') {
			if !visit(rest[cut+1:]) {
				return nil
			}
			rest = rest[:cut]
		}
	}
	visit(rest)
	return nil
}

// unlessMissing drops the error for what was pruned, or never written.
func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (f folder) hasSegment(segment int) bool {
	_, err := os.Stat(f.path(segment))
	return err == nil
}
