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

// An id is the session's key, so that it needs no look-up, and a random part that a later session of the same name lacks.
var idForm = regexp.MustCompile(`^([0-9a-f]{20})-[0-9a-f]{8}$`)

// Ref is a caller's way of naming a session, checked.
type Ref struct {
	// Text is the name or the id.
	Text string
	key  string
	byID bool

	owner string
	admin bool
}

// ParseRef takes a session's name or id.
func ParseRef(caller api.Caller, text string) (Ref, error) {
	ref := Ref{Text: norm.NFC.String(strings.TrimSpace(text)), owner: caller.Owner, admin: caller.Admin}
	if id := idForm.FindStringSubmatch(strings.ToLower(ref.Text)); id != nil {
		ref.Text, ref.key, ref.byID = id[0], id[1], true
		return ref, nil
	}
	ref.key = state.Digest(10, ref.owner, ref.Text)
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

func unfitForName(r rune) bool {
	return r == '/' || r == '\\' || r == utf8.RuneError || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

// Ref names this session, and no later one of its name.
func (r *Record) Ref() Ref { return Ref{Text: r.ID, key: r.key(), byID: true, owner: r.Owner} }

// Is reports whether two refs stand for the same name.
func (r Ref) Is(other Ref) bool { return r.key == other.key }

// means reports whether the record under the ref's key is the one meant, and the caller's to see.
func (r Ref) means(record *Record) bool {
	return (!r.byID || record.ID == r.Text) && (record.Owner == r.owner || r.admin)
}

func (r Ref) notFound() error {
	return fault.New(fault.NotFound, "there is no session %q: it was never created, was destroyed, or has expired; create it, or list the sessions", r.Text)
}
