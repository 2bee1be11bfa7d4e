// Package outbox stores the files that sandboxes hand to the user.
//
// It wraps a front end's api.Service, because only the front end runs on the user's computer, and as the user.
// Each handover gets a new folder. The files are the code's own work: no name, size or mode of theirs is trusted.
package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

// maxListedBytes bounds what the list of files adds to a reply.
const maxListedBytes = 6000

// Service passes requests on, and stores the files that come back.
type Service struct {
	api.Service
	store store

	mu sync.Mutex
	// reserved holds the bytes that are on their way into each outbox.
	reserved map[string]int64
}

// store is where a front end keeps its callers' files.
type store interface {
	// isNamed reports whether the user has named a folder, apart from the server's settings.
	isNamed() bool
	// open returns an owner's outbox, which may not exist yet.
	open(owner string, terms api.HandoverTerms) (*box, error)
	// describe fills in where a file is. name is its path in the outbox.
	describe(b *box, name string, file *api.HandedFile)
	// find returns the outbox and the path that a URI names, if that is the owner's.
	find(owner, uri string) (*box, string)
}

// Submit gives a request that may hand files over a place for them.
func (s *Service) Submit(ctx context.Context, caller api.Caller, request any) api.Pending {
	r := &receiver{service: s, owner: caller.Owner}
	switch typed := request.(type) {
	case api.ExecuteRequest:
		typed.Handover = r
		request = typed
	case api.FileRequest:
		typed.Handover = r
		request = typed
	default:
		return s.Service.Submit(ctx, caller, request)
	}
	pending := s.Service.Submit(ctx, caller, request)
	return func() (any, error) {
		result, err := pending()
		files, failure := r.finish(err == nil)
		switch result := result.(type) {
		case *api.ExecuteResult:
			// The code has run, so its result stands.
			if err == nil && failure != nil && !errors.Is(failure, errCutOff) {
				result.Notes = append(result.Notes, "Nothing was handed over: "+failure.Message+".")
			} else if err == nil {
				result.Files, result.Notes = listed(files, result.Notes)
			}
		case *api.FileResult:
			if err == nil && failure != nil {
				return nil, failure
			} else if err == nil {
				result.Files, result.Notes = listed(files, result.Notes)
			}
		}
		return result, err
	}
}

func listed(files []api.HandedFile, notes []string) ([]api.HandedFile, []string) {
	size := 0
	for i, file := range files {
		if size += len(file.Name) + len(file.Path) + len(file.URI) + 50; size > maxListedBytes && i > 0 {
			return files[:i], append(notes, fmt.Sprintf("%d files were handed over, all into one folder. Only the first %d are listed.", len(files), i))
		}
	}
	return files, notes
}

// reserve counts the outbox afresh, since the user deletes files there at will.
func (s *Service) reserve(b *box, bytes, budget int64) (release func(), _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if used := b.usedBytes() + s.reserved[b.path]; bytes > budget-used {
		return nil, fault.New(fault.TooLarge, "the files take %d MiB, and the outbox holds %d of its %d MiB already; %s",
			(bytes+1<<20-1)>>20, used>>20, budget>>20, b.remedy)
	}
	s.reserved[b.path] += bytes
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.reserved[b.path] -= bytes
	}, nil
}

// Read returns up to limit bytes of a file that has been handed to an owner, and the file's size.
func (s *Service) Read(owner, uri string, offset, limit int64) (content []byte, size int64, err error) {
	if b, name := s.store.find(owner, uri); b != nil {
		if content, size, err = b.read(name, offset, limit); err == nil {
			return content, size, nil
		}
	}
	return nil, 0, fault.Wrap(err, fault.NotFound, "%.200q is no file that this server has handed to you, or it is gone; export it again", uri)
}

func asFault(err error) *fault.Error {
	if err == nil {
		return nil
	}
	known, _ := errors.AsType[*fault.Error](err)
	return cmp.Or(known, &fault.Error{
		Code: fault.Unavailable, Message: fmt.Sprintf("the outbox cannot be written (%v); make room there, or name another folder in the setting outbox", err),
	})
}
