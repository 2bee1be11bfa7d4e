package mcp

import (
	"bytes"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/config"
	"ctrbox/internal/server/admission"
)

func TestAStreamTakesNoRequestsWhileItsClientIsFarBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Each reply lists the tools, which takes more than 10 KB.
		const requests = pauseAt / 10_000
		input, toServer := io.Pipe()
		fromServer, output := io.Pipe()
		var sent atomic.Int64
		go func() {
			defer toServer.Close()
			for id := range requests {
				_, _ = fmt.Fprintf(toServer, `{"jsonrpc":"2.0","id":%d,"method":"tools/list"}`+"\n", id)
				sent.Add(1)
			}
		}()
		settings := config.Default()
		go func() {
			server := NewServer(nil, settings.Limits, zap.NewNop())
			output.CloseWithError(server.ServeStream(t.Context(), api.Caller{Owner: "ada"}, admission.New(settings), input, output))
		}()
		synctest.Wait()
		taken := sent.Load()
		all, err := io.ReadAll(fromServer)
		if answered := bytes.Count(all, []byte(`"result":{"tools"`)); answered != requests || err != nil {
			t.Errorf("%d requests were answered (%v)", answered, err)
		}
		if waiting := taken * int64(len(all)/requests); waiting < pauseAt-1<<20 || waiting > pauseAt+1<<20 {
			t.Errorf("while no reply was read, the server took requests for %d bytes of them", waiting)
		}
	})
}
