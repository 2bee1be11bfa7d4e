package engine

import (
	"context"
	"errors"

	"ctrbox/internal/api/fault"
	"ctrbox/oci"
)

const unrecordedNote = "The audit log cannot be written, so this call was not recorded. Tell the operator."

var errUnrecorded = fault.New(fault.Unavailable,
	"the audit log cannot be written, and level strict does nothing unrecorded; make room in the state folder's audit folder")

// needTrail refuses, at level strict, work whose event comes only afterwards and could not be written.
func (e *Engine) needTrail() error {
	if e.config.Security != oci.Strict {
		return nil
	}
	l, err := e.openLocal()
	if err != nil {
		return err
	}
	if e.noteTrail(l.trail.Reserve()) != nil {
		return errUnrecorded
	}
	return nil
}

// unrecorded tells a caller of the events that were lost since lostEvents had the value before: in a note, or in err.
func (e *Engine) unrecorded(before int64, err error) ([]string, error) {
	if e.lostEvents.Load() == before || errors.Is(err, errUnrecorded) {
		return nil, err
	}
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return nil, fault.New(known.Code, "%s. %s", known.Message, unrecordedNote)
	}
	return []string{unrecordedNote}, err
}

// answerWithNote does a request, and tells its caller of any event that was lost meanwhile.
func answerWithNote[Request, Result any](
	ctx context.Context, e *Engine, do func(context.Context, Request) (*Result, error), request Request, notesOf func(*Result) *[]string,
) (*Result, error) {
	lost := e.lostEvents.Load()
	result, err := do(ctx, request)
	notes, err := e.unrecorded(lost, e.answer(ctx, err))
	if err == nil {
		*notesOf(result) = append(*notesOf(result), notes...)
	}
	return result, err
}
