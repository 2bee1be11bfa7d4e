package sockets

import (
	"errors"
	"net"
	"sync"
	"time"
)

// ServeEach serves each of a listener's connections in a goroutine. It returns once the listener is closed and they are all done.
// Any other failure to accept, such as a lack of descriptors, may pass, so it is only reported.
func ServeEach(listener net.Listener, report func(error), serve func(net.Conn)) {
	var serving sync.WaitGroup
	defer serving.Wait()
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			report(err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		serving.Go(func() { serve(conn) })
	}
}
