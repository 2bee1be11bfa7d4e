package daemon

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/internal/server/admission"
	"ctrbox/internal/server/e2b"
	"ctrbox/internal/server/runcode"
	"ctrbox/internal/server/token"
	"ctrbox/internal/server/web"
)

// healthTimeout limits a health check. A good result is cached for as long, because the check needs no token.
const healthTimeout = 2 * time.Second

// handler lets a request through to MCP, another API or the metrics once its Host, Origin and token are good.
type handler struct {
	httpListener *httpListener
	calls        context.Context //nolint:containedctx // It ends the calls that outlast a drain.
	service, own api.Service
	settings     *config.Config
	e2b          *e2b.API
	mcp          MCP
	gate         *admission.Gate
	log          *zap.Logger
	refused      atomic.Int64

	mu           sync.Mutex
	healthyUntil time.Time
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	origin, fromPage := r.Header["Origin"]
	switch {
	case !h.httpListener.knowsHost(r):
		h.refuse(w, r, http.StatusForbidden, "blocked: this server is not known by that Host; the operator can add it to server.hosts")
		return
	case fromPage && !h.httpListener.allowsOrigin(origin[0], r):
		h.refuse(w, r, http.StatusForbidden, "blocked: this Origin is not allowed; the operator can add it to server.origins")
		return
	case fromPage && handleCORS(w, r):
		return
	case h.settings.Serves(config.E2B) && e2b.Claims(r):
		h.exchange(w, r, func(x *web.Exchange) {
			if !h.e2b.Serve(x) {
				h.refused.Add(1)
			}
		})
		return
	case r.URL.Path == "/healthz" || r.URL.Path == "/health":
		h.health(w)
		return
	}
	inURL, runsCode := runcode.Route(r)
	if runsCode = runsCode && h.settings.Serves(config.RunCode); runsCode && inURL != "" {
		r.Header.Set("Authorization", "Bearer "+inURL)
	}
	holder := h.authenticate(w, r)
	switch {
	case holder == nil:
	case r.URL.Path == "/metrics":
		h.metrics(w, r, holder)
	case r.URL.Path != mcpPath && r.URL.Path != mcpPath+"/" && !runsCode:
		http.Error(w, "not_found: MCP is served at "+mcpPath+", and other APIs only as the setting server.apis lists them", http.StatusNotFound)
	case holder.Monitor:
		h.refuse(w, r, http.StatusForbidden, "blocked: this token only reads /metrics; add another without --monitor")
	case runsCode:
		h.exchange(w, r, func(x *web.Exchange) { runcode.Serve(x, api.TokenOwner(holder.Name)) })
	default:
		h.mcp.ServeHTTP(h.calls, w, r, api.Caller{Owner: api.TokenOwner(holder.Name)}, h.gate)
	}
}

// exchange serves a request of another API than MCP. It is cut off when the client goes, or at the end of a drain.
func (h *handler) exchange(w http.ResponseWriter, r *http.Request, serve func(*web.Exchange)) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(h.calls, cancel)()
	serve(&web.Exchange{Host: web.Host{Service: h.service, Settings: h.settings, Gate: h.gate}, W: w, R: r.WithContext(ctx)})
}

// handleCORS lets an allowed web page read the answer. It reports whether the request was only a preflight.
func handleCORS(w http.ResponseWriter, r *http.Request) bool {
	w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
	w.Header().Set("Access-Control-Expose-Headers", "Mcp-Session-Id")
	w.Header().Set("Vary", "Origin")
	if r.Method != http.MethodOptions {
		return false
	}
	w.Header().Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	w.WriteHeader(http.StatusNoContent)
	return true
}

// authenticate answers a missing, a wrong and a revoked token alike, and then returns nil.
func (h *handler) authenticate(w http.ResponseWriter, r *http.Request) (holder *token.Token) {
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		var err error
		if holder, err = h.httpListener.tokens.Find(strings.TrimSpace(secret)); err != nil {
			h.log.Error("not every token can be checked", zap.Error(err))
		}
	}
	if holder == nil {
		w.Header().Set("WWW-Authenticate", `Bearer realm="ctrbox"`)
		h.refuse(w, r, http.StatusUnauthorized, "blocked: send a valid token in the header Authorization: Bearer TOKEN")
	}
	return holder
}

// refuse closes the connection, so that the server does not wait for an unauthenticated body.
func (h *handler) refuse(w http.ResponseWriter, r *http.Request, status int, reason string) {
	h.refused.Add(1)
	h.log.Debug("refused a request", zap.String("from", r.RemoteAddr), zap.Int("status", status))
	w.Header().Set("Connection", "close")
	http.Error(w, reason, status)
}

// health needs no token, so it says only whether calls can be served.
func (h *handler) health(w http.ResponseWriter) {
	select {
	case <-h.gate.Closing():
		http.Error(w, "draining", http.StatusServiceUnavailable)
		return
	default:
	}
	if !h.reachesContainerd() {
		http.Error(w, "unavailable", http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}

func (h *handler) reachesContainerd() bool {
	ctx, cancel := context.WithTimeout(h.calls, healthTimeout)
	defer cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Now().Before(h.healthyUntil) {
		return true
	}
	// Looking one session up costs the same however many there are.
	_, err := api.Do(ctx, h.own, api.Caller{Owner: "probe"}, api.SessionRequest{Action: "get", Name: "none"})
	if !fault.Is(err, fault.NotFound) {
		return false
	}
	h.healthyUntil = time.Now().Add(healthTimeout)
	return true
}

// metrics gives a token's own figures, and to a monitor everybody's.
func (h *handler) metrics(w http.ResponseWriter, r *http.Request, holder *token.Token) {
	caller := api.Caller{Owner: api.TokenOwner(holder.Name), Admin: holder.Monitor}
	usage := h.gate.Usage(caller.Owner)
	var page metricsPage
	if holder.Monitor {
		usage = h.gate.Usage("")
		page.single("http_refused_total", "counter", "HTTP requests refused for their token, Host or Origin.", h.refused.Load())
	}
	page.addUsage(usage)
	page.addInspection(r.Context(), h.own, caller)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = io.WriteString(w, page.String())
}
