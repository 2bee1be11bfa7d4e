package audit

// Details is what an event says beyond its fixed fields.
type Details = map[string]any

// Subject is whom and what an event is about. Only Owner is always set.
type Subject struct{ Owner, Language, Session, Sandbox string }

// Event returns the event of something that succeeded.
func (s Subject) Event(kind Type, details Details) Event {
	return Event{Type: kind, Success: true, Owner: s.Owner, Language: s.Language, SessionID: s.Session, ContainerID: s.Sandbox, Details: details}
}

// Failure returns the event of something that failed. The reason may quote a caller's paths, but never their code or a file's content.
func (s Subject) Failure(kind Type, severity Severity, details Details, reason string) Event {
	event := s.Event(kind, details)
	event.Success, event.Severity, event.ErrorMessage = false, severity, reason
	return event
}
