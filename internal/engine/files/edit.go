package files

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
)

const (
	largestEdit = 8 << 20
	// comparedLines is how many lines of old the search for a near match looks at.
	comparedLines = 12
	shownMatches  = 20
	shownBytes    = 1500
)

func (c *Call) checkEdit() error {
	switch {
	case c.Old == "":
		return fault.New(fault.InvalidArgument, "old is missing; give the exact text to replace, or use write for a new file")
	case c.New == nil:
		return fault.New(fault.InvalidArgument, `new is missing; give the replacement, or "" to delete the text`)
	}
	return nil
}

// edit replaces the file in one step, as a write does.
func (c *Call) edit(ctx context.Context) (*api.FileResult, error) {
	var content bytes.Buffer
	info, err := c.box.File(ctx, wire.FileOp{Operation: "read", Path: c.Path, Limit: largestEdit}, nil, &content)
	if err != nil {
		return nil, err
	}
	if info.Size > largestEdit {
		return nil, tooLargeToEdit(c.Path)
	}
	edited, count, err := c.replace(content.String())
	if err != nil {
		return nil, err
	}
	if info, err = c.box.File(ctx, wire.FileOp{Operation: "write", Path: c.Path}, strings.NewReader(edited), nil); err != nil {
		return nil, err
	}
	return &api.FileResult{Success: true, Size: &info.Size, Replaced: count}, nil
}

func tooLargeToEdit(path string) error {
	return fault.New(fault.TooLarge, "%q has, or would have, more than the %d MiB that edit takes; change it from code", path, largestEdit>>20)
}

func (c *Call) replace(text string) (edited string, count int, _ error) {
	old, replacement := c.Old, *c.New
	// Callers see lines, and not how they end. So both texts get the file's usual line ends, or else the other kind.
	usesCRLF := 2*strings.Count(text, "\r\n") > strings.Count(text, "\n")
	for _, crlf := range []bool{usesCRLF, !usesCRLF} {
		if spelt := withLineEnds(old, crlf); strings.Contains(text, spelt) {
			// An edit may be about the line ends themselves.
			if withLineEnds(old, crlf) != withLineEnds(replacement, crlf) {
				old, replacement = spelt, withLineEnds(replacement, crlf)
			}
			break
		}
	}
	switch count = strings.Count(text, old); {
	case count == 0:
		return "", 0, fault.New(fault.NotFound, "old is not in %q, so nothing was changed; %s", c.Path, nearMatch(text, old))
	case count > 1 && !c.All:
		return "", 0, fault.New(fault.InvalidArgument, "old is in %q %d times, at the lines %s, so nothing was changed; add text around it to choose one, or set all",
			c.Path, count, matchLines(text, old))
	case len(text)+count*(len(replacement)-len(old)) > largestEdit:
		return "", 0, tooLargeToEdit(c.Path)
	}
	return strings.ReplaceAll(text, old, replacement), count, nil
}

func withLineEnds(text string, crlf bool) string {
	if text = strings.ReplaceAll(text, "\r\n", "\n"); crlf {
		return strings.ReplaceAll(text, "\n", "\r\n")
	}
	return text
}

func matchLines(text, old string) string {
	var numbers []string
	for line := 1; len(numbers) <= shownMatches; {
		before, after, found := strings.Cut(text, old)
		if !found {
			return strings.Join(numbers, ", ")
		}
		line += strings.Count(before, "\n")
		numbers, line, text = append(numbers, strconv.Itoa(line)), line+strings.Count(old, "\n"), after
	}
	return strings.Join(numbers[:shownMatches], ", ") + " and more"
}

// nearMatch shows the lines of text that are most like old, as the end of a sentence.
func nearMatch(text, old string) string {
	wanted := strings.SplitN(strings.TrimSpace(old), "\n", comparedLines+1)
	wanted = wanted[:min(len(wanted), comparedLines)]
	size := 0
	for i, line := range wanted {
		wanted[i] = squeezed(line)
		size += len(wanted[i])
	}
	var window, plain, best []string
	var number, bestLine, bestScore int
	for line := range strings.Lines(text) {
		number++
		if len(window) == len(wanted) {
			window, plain = slices.Delete(window, 0, 1), slices.Delete(plain, 0, 1)
		}
		window, plain = append(window, line), append(plain, squeezed(line))
		score := 0
		for i, one := range plain {
			score += likeness(one, wanted[len(wanted)-len(plain)+i])
		}
		if score > bestScore {
			best, bestLine, bestScore = slices.Clone(window), number-len(window)+1, score
		}
	}
	if bestScore == 0 || 2*bestScore < size {
		return "no line is much like it, so read the file again"
	}
	shown := strings.TrimRight(strings.Join(best, ""), "\r\n")
	return fmt.Sprintf("copy it exactly, with its spaces. The nearest text begins at line %d:\n%s",
		bestLine, strings.ToValidUTF8(shown[:min(len(shown), shownBytes)], ""))
}

// squeezed drops a line's spaces and its letter case.
func squeezed(line string) string {
	return strings.ToLower(strings.Join(strings.Fields(line[:min(len(line), shownBytes)]), ""))
}

// likeness counts the bytes of wanted that a line has: all of them, or those at its start and its end.
func likeness(line, wanted string) int {
	if strings.Contains(line, wanted) {
		return len(wanted)
	}
	shortest, front, back := min(len(line), len(wanted)), 0, 0
	for front < shortest && line[front] == wanted[front] {
		front++
	}
	for front+back < shortest && line[len(line)-1-back] == wanted[len(wanted)-1-back] {
		back++
	}
	return front + back
}
