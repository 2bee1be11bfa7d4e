package engine

import (
	"cmp"
	"context"
	"reflect"
	"strings"
	"sync"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

type (
	callerKey  struct{}
	arrivedKey struct{}
)

// callerOf is root for the engine's own background work.
func callerOf(ctx context.Context) api.Caller {
	caller, _ := ctx.Value(callerKey{}).(api.Caller)
	caller.Owner, caller.Since = cmp.Or(caller.Owner, api.RootOwner), cmp.Or(caller.Since, time.Now())
	if caller.Progress == nil {
		caller.Progress = func(string) {}
	}
	return caller
}

func arrived(ctx context.Context) func() {
	if signal, ok := ctx.Value(arrivedKey{}).(func()); ok {
		return signal
	}
	return func() {}
}

// Submit starts the use case that is named like the request, and returns once that has its place in line.
func (e *Engine) Submit(ctx context.Context, caller api.Caller, request any) api.Pending {
	if caller.Owner == "" {
		return func() (any, error) { return nil, fault.New(fault.Blocked, "the request has no owner") }
	}
	caller.Since = cmp.Or(caller.Since, time.Now())
	placed, done := make(chan struct{}), make(chan []reflect.Value, 1)
	signal := sync.OnceFunc(func() { close(placed) })
	ctx = context.WithValue(context.WithValue(ctx, callerKey{}, caller), arrivedKey{}, signal)
	go func() {
		defer signal()
		useCase := reflect.ValueOf(e).MethodByName(strings.TrimSuffix(reflect.TypeOf(request).Name(), "Request"))
		done <- useCase.Call([]reflect.Value{reflect.ValueOf(ctx), reflect.ValueOf(request)})
	}()
	<-placed
	return func() (any, error) {
		returned := <-done
		err, _ := returned[1].Interface().(error)
		return returned[0].Interface(), err
	}
}
