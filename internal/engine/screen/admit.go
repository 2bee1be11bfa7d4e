package screen

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/runtimes"
)

// Recorder takes audit events. RecordFirst fails where nothing may happen unrecorded.
type Recorder interface {
	Record(audit.Event)
	RecordFirst(audit.Event) error
}

// Code is about to run. Sent is its text as the caller sent it, and Source what will run.
type Code struct {
	Runtime      *runtimes.Runtime
	Sent, Source string
}

// Admit screens code, and records either its start or its refusal. destructive is for code that the level lets run, but records as a violation.
func (s *Screen) Admit(events Recorder, start audit.Event, code Code) (destructive bool, _ error) {
	who := audit.Subject{Owner: start.Owner, Language: start.Language, Session: start.SessionID, Sandbox: start.ContainerID}
	details, sum := start.Details, sha256.Sum256([]byte(code.Sent))
	details["codeHash"], details["codeLength"] = hex.EncodeToString(sum[:]), len(code.Sent)
	verdict := s.Check(code.Runtime, code.Source)
	if found := verdict.Refused; found != nil {
		refusal := fault.New(fault.Blocked,
			"line %d uses %s, which the security level %s refuses; rewrite the code without it", found.Line, found.Construct, s.level)
		details["construct"], details["line"], details["level"] = found.Construct, found.Line, s.level
		events.Record(who.Failure(audit.ExecuteBlocked, audit.Warn, details, refusal.Error()))
		return false, refusal
	}
	for _, found := range verdict.Noted {
		details["constructs"] = verdict.Noted
		if found.Destructive {
			destructive = true
			events.Record(who.Failure(audit.SecurityViolation, audit.Warn, audit.Details{"construct": found.Construct, "line": found.Line, "level": s.level},
				fmt.Sprintf("line %d uses %s, which the level %s lets run", found.Line, found.Construct, s.level)))
		}
	}
	return destructive, events.RecordFirst(start)
}
