package audit

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Users choose some of an event's text, so its size is bounded.
const (
	maxTextBytes    = 1 << 10
	maxEventBytes   = 32 << 10
	timestampLayout = "2006-01-02T15:04:05.000Z"
)

// MarshalJSON keeps an event safe to print where it is part of a reply.
func (e Event) MarshalJSON() ([]byte, error) { return e.JSON() }

// JSON returns the event as one line, without its line end, that is safe to print on a terminal.
func (e Event) JSON() ([]byte, error) {
	type fields Event
	line, err := json.Marshal(fields(e))
	if err != nil {
		return nil, fmt.Errorf("encode a %s event: %w", e.Type, err)
	}
	return escapeUnprintable(line), nil
}

// escapeUnprintable escapes what encoding/json lets through: DEL, the C1 controls and changes of direction.
func escapeUnprintable(line []byte) []byte {
	const del = 0x7f
	if !slices.ContainsFunc(line, func(b byte) bool { return b >= del }) {
		return line
	}
	safe := make([]byte, 0, len(line))
	for _, r := range string(line) {
		if strconv.IsPrint(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return safe
}

// record returns the event's line in the log. Long text is cut, so that no input can make an event too large to log.
func (e Event) record() ([]byte, error) {
	for _, text := range []*string{&e.Owner, &e.Language, &e.SessionID, &e.ContainerID, &e.ErrorMessage} {
		*text = clip(*text)
	}
	if e.Details == nil {
		e.Details = map[string]any{}
	}
	line, err := e.JSON()
	if err == nil && len(line) > maxEventBytes {
		e.Details = clipDetails(e.Details)
		line, err = e.JSON()
	}
	if err == nil && len(line) > maxEventBytes {
		e.Details = map[string]any{"truncated": true}
		line, err = e.JSON()
	}
	return append(line, '\n'), err
}

// clipDetails turns each long value into the start of its text, and keeps the others.
func clipDetails(details map[string]any) map[string]any {
	short := maps.Clone(details)
	for key, value := range details {
		if text := fmt.Sprint(value); len(text) > maxTextBytes {
			short[key] = clip(text)
		}
	}
	short["truncated"] = true
	return short
}

func clip(text string) string {
	if len(text) <= maxTextBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxTextBytes], "") + "…"
}

// decode reads a line of the log. It refuses one that a crash left incomplete.
func decode(line []byte) (event Event, ok bool) {
	err := json.Unmarshal(line, &event)
	return event, err == nil && event.Version > 0
}

// String returns the event as one line for a terminal. Text that could pass for anything else is quoted.
func (e Event) String() string {
	outcome := "failed"
	if e.Success {
		outcome = "ok"
	}
	words := []string{e.Timestamp.UTC().Format(timestampLayout), word(string(e.Severity)), word(string(e.Type)), outcome}
	add := func(key, value string) {
		if value != "" {
			words = append(words, word(key)+"="+word(value))
		}
	}
	add("owner", e.Owner)
	add("language", e.Language)
	add("session", e.SessionID)
	add("container", e.ContainerID)
	if e.Duration != 0 {
		add("duration", strconv.FormatFloat(e.Duration, 'f', -1, 64)+"ms")
	}
	add("error", e.ErrorMessage)
	for _, key := range slices.Sorted(maps.Keys(e.Details)) {
		add(key, detailText(e.Details[key]))
	}
	return strings.Join(words, " ")
}

func detailText(value any) string {
	if number, ok := value.(float64); ok {
		return strconv.FormatFloat(number, 'f', -1, 64) // Sprint would give a size an exponent.
	}
	return fmt.Sprint(value)
}

func word(text string) string {
	quoted := strconv.Quote(text)
	if text == "" || strings.ContainsAny(quoted, ` =\`) {
		return quoted
	}
	return text
}
