//nolint:unused // The result methods only carry types, so nothing calls them.
package api

import "context"

// Service does the work. The engine is one, and so is a relay's client.
type Service interface {
	// Submit gives the request its place in line and returns at once, so requests submitted one after another keep their order.
	// The request is a value, such as an ExecuteRequest.
	Submit(ctx context.Context, caller Caller, request any) Pending
}

// Pending waits for a request's turn, does the work and returns the result, such as an *ExecuteResult.
// It must be called exactly once, from any goroutine. Its error is a fault.Error, or the context's.
type Pending func() (result any, err error)

// Request ties each type of request to the type of its result.
type Request[Result any] interface{ result() *Result }

func (ExecuteRequest) result() *ExecuteResult   { return nil }
func (SessionRequest) result() *SessionResult   { return nil }
func (InstallRequest) result() *InstallResult   { return nil }
func (FileRequest) result() *FileResult         { return nil }
func (ProcessRequest) result() *ProcessResult   { return nil }
func (InspectRequest) result() *InspectResult   { return nil }
func (SecurityRequest) result() *SecurityResult { return nil }
func (AuditRequest) result() *AuditResult       { return nil }
func (ImageRequest) result() *ImageResult       { return nil }
func (PipedRequest) result() *PipedResult       { return nil }
func (TreeRequest) result() *TreeResult         { return nil }
func (ConnectRequest) result() *ConnectResult   { return nil }
func (CacheRequest) result() *CacheResult       { return nil }
func (DrainRequest) result() *DrainResult       { return nil }
func (HoldsRequest) result() *HoldsResult       { return nil }
func (HandedRequest) result() *HandedResult     { return nil }
func (TunnelRequest) result() *Done             { return nil }
func (TakeRequest) result() *Done               { return nil }
func (PartRequest) result() *Done               { return nil }
func (CancelRequest) result() *Done             { return nil }

// IsEndless reports a request that lasts as long as its caller or a process does. Nothing waits for one to finish.
func IsEndless(request any) bool {
	switch request := request.(type) {
	case AuditRequest:
		return request.Follow
	case ProcessRequest:
		return request.Streams != nil
	case PipedRequest:
		return request.Action == "follow"
	case TunnelRequest:
		return request.Connect.Python == nil
	}
	return false
}

// AddNote adds a note to a result that has notes.
func AddNote(result any, note string) {
	switch result := result.(type) {
	case *ExecuteResult:
		result.Notes = append(result.Notes, note)
	case *SessionResult:
		result.Notes = append(result.Notes, note)
	case *InstallResult:
		result.Notes = append(result.Notes, note)
	case *FileResult:
		result.Notes = append(result.Notes, note)
	case *ProcessResult:
		result.Notes = append(result.Notes, note)
	}
}

// Submit is Service.Submit with a typed result. A request that fails halfway can have both a result and an error.
func Submit[R any](ctx context.Context, service Service, caller Caller, request Request[R]) func() (*R, error) {
	pending := service.Submit(ctx, caller, request)
	return func() (*R, error) {
		result, err := pending()
		typed, _ := result.(*R)
		return typed, err
	}
}

// Do submits a request and waits for its result.
func Do[R any](ctx context.Context, service Service, caller Caller, request Request[R]) (*R, error) {
	return Submit(ctx, service, caller, request)()
}
