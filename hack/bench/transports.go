package main

import (
	"net/http"
	"strings"
)

// measureTransports times the same session call over stdio, through the relay of a user who is not root, and over HTTP.
func measureTransports(b *bench) {
	const user = 64101
	bed := b.bed("CTRBOX_POOL_MIN=0")
	token := strings.TrimSpace(bed.Must("token", "add", "bench"))
	daemon := bed.Listen("--listen", "127.0.0.1:0")
	took := b.alternateSessionCalls(serve(bed), daemon.User(user).Serve(), daemon.OverHTTP(http.DefaultClient, token))
	b.compare("a session call through the relay over one on stdio", "ms", took[1].median(), took[0].median(), atMost(2))
	b.compare("a session call over HTTP over one on stdio", "ms", took[2].median(), took[0].median(), atMost(2))
}
