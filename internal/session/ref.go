package session

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/state"
)

const maxNameLength = 128

// An id is the session's key and a random part. The key comes from the owner and the name, so finding a session needs no index.
// The random part tells it from a later session of the same name.
var idForm = regexp.MustCompile(`^([0-9a-f]{20})-[0-9a-f]{8}$`)

// Ref is a caller's way of naming a session, checked.
type Ref struct {
	// Text is the name or the id.
	Text string
	// Key is the same for a session's name and its id.
	Key string
	// id, if set, rules out any later session of the same name.
	id string

	caller api.Caller
}

// ParseRef takes a session's name or id.
func ParseRef(caller api.Caller, text string) (Ref, error) {
	ref := Ref{Text: norm.NFC.String(strings.TrimSpace(text)), caller: caller}
	if id := idForm.FindStringSubmatch(strings.ToLower(ref.Text)); id != nil {
		ref.Text, ref.Key, ref.id = id[0], id[1], id[0]
		return ref, nil
	}
	ref.Key = keyOf(caller.Owner, ref.Text)
	switch name := ref.Text; {
	case name == "":
		return ref, fault.New(fault.InvalidArgument, `the session's name is missing; give one, such as "analysis"`)
	case utf8.RuneCountInString(name) > maxNameLength:
		return ref, fault.New(fault.InvalidArgument, "a session's name has at most %d characters; choose a shorter one", maxNameLength)
	case name[0] == '-' || name == "." || name == ".." || strings.ContainsFunc(name, unfitForName):
		return ref, fault.New(fault.InvalidArgument,
			`%q cannot name a session; choose a name that does not start with "-" and has no slash or control character, such as "analysis"`, name)
	}
	return ref, nil
}

// IsID reports whether the caller gave an id, and not a name.
func (r Ref) IsID() bool { return r.id != "" }

func keyOf(owner, name string) string { return state.Digest(10, owner, name) }

func unfitForName(r rune) bool {
	return r == '/' || r == '\\' || r == utf8.RuneError || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

// means reports whether the record under the ref's key is the one meant, and the caller's to see.
func (r Ref) means(record *Record) bool {
	if record.damaged {
		// The key comes from the owner and the name, so whoever arrives at it by name is the owner.
		return r.id == "" || r.caller.Admin || r.caller.Owner == api.RootOwner
	}
	return (r.id == "" || record.ID == r.id) && (record.Owner == r.caller.Owner || r.caller.Admin)
}
