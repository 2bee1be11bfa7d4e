package e2b

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
)

// patience is how long a request waits for an image or a layer. The SDKs give up after a minute.
const patience = 50 * time.Second

// restRoutes have the paths without a version. Those with {id} get the sandbox.
var restRoutes = map[string]func(*call) error{
	"POST /sandboxes":                (*call).create,
	"GET /sandboxes":                 (*call).list,
	"GET /sandboxes/{id}":            (*call).info,
	"DELETE /sandboxes/{id}":         (*call).kill,
	"POST /sandboxes/{id}/connect":   (*call).connect,
	"POST /sandboxes/{id}/resume":    (*call).connect,
	"POST /sandboxes/{id}/timeout":   (*call).setTimeout,
	"POST /sandboxes/{id}/pause":     (*call).pause,
	"GET /sandboxes/{id}/metrics":    (*call).metrics,
	"POST /sandboxes/{id}/fork":      (*call).fork,
	"POST /sandboxes/{id}/snapshots": (*call).createSnapshot,
	"GET /snapshots":                 (*call).listSnapshots,
}

func (c *call) serveREST() error {
	key := cmp.Or(c.R.Header.Get(keyHeader), strings.TrimPrefix(c.R.Header.Get("Authorization"), "Bearer "))
	holder, _ := c.api.tokens.Find(strings.TrimSpace(key))
	if holder == nil || holder.Monitor {
		return errUnauthorized
	}
	c.holder = holder.Name
	return c.Admit(api.TokenOwner(c.holder), true, func() error {
		c.Caller.Patience = patience
		parts, id := strings.Split(strings.TrimPrefix(c.R.URL.Path, restPath.FindStringSubmatch(c.R.URL.Path)[1]), "/"), ""
		if len(parts) > 2 {
			id, parts[2] = parts[2], "{id}"
		}
		route := c.R.Method + " " + strings.Join(parts, "/")
		switch serve := restRoutes[route]; {
		case route == "DELETE /templates/{id}":
			return c.deleteSnapshot(id)
		case parts[1] == "templates":
			return unsupported("building templates", "the operator can name an image, packages and resources in the setting templates")
		case serve == nil:
			return unsupported(route, "docs/e2b.md lists what it does support")
		case id == "":
			return serve(c)
		default:
			if err := c.find(id); err != nil {
				return err
			}
			return serve(c)
		}
	})
}

// sandboxBody describes a sandbox. One shape serves every route, since the SDKs pass over the fields that they do not need.
type sandboxBody struct {
	SandboxID      string            `json:"sandboxID"`
	TemplateID     string            `json:"templateID"`
	Alias          string            `json:"alias"`
	ClientID       string            `json:"clientID"`
	Version        string            `json:"envdVersion"`
	Domain         string            `json:"domain"`
	State          string            `json:"state"`
	StartedAt      string            `json:"startedAt"`
	EndAt          string            `json:"endAt"`
	ExpiresAt      string            `json:"expiresAt"`
	Retention      *int              `json:"pausedRetentionSeconds"`
	CPUCount       int               `json:"cpuCount"`
	MemoryMB       int64             `json:"memoryMB"`
	DiskSizeMB     int64             `json:"diskSizeMB"`
	Metadata       map[string]string `json:"metadata,omitempty"`
	InternetAccess bool              `json:"allowInternetAccess"`
	Lifecycle      lifecycleBody     `json:"lifecycle"`
	AccessToken    string            `json:"envdAccessToken,omitempty"`
	TrafficToken   string            `json:"trafficAccessToken,omitempty"`
}

type lifecycleBody struct {
	AutoResume bool   `json:"autoResume"`
	OnTimeout  string `json:"onTimeout"`
}

func bytesOf(size string) int64 {
	var parsed config.Size
	_ = parsed.UnmarshalText([]byte(size))
	return int64(parsed)
}

func (c *call) describe(s *api.Session) sandboxBody {
	life := label[lifecycle](s, lifecycleLabel)
	body := sandboxBody{
		SandboxID: s.Name, TemplateID: s.Template, Alias: s.Template, ClientID: "ctrbox", Version: reportedVersion, Domain: c.domain(), State: "running",
		StartedAt: s.CreatedAt, EndAt: api.Timestamp(endOf(s)), ExpiresAt: s.ExpiresAt, Metadata: label[map[string]string](s, metadataLabel),
		CPUCount: int(*s.Resources.CPUs + 0.99), MemoryMB: bytesOf(s.Resources.Memory) >> 20, DiskSizeMB: bytesOf(s.Resources.Disk) >> 20,
		Lifecycle: lifecycleBody{life.AutoResume, "kill"},
	}
	if s.State == api.Paused {
		body.State = "paused"
	}
	if life.AutoPause {
		body.Lifecycle.OnTimeout = "pause"
	}
	return body
}

// opened is describe with the secrets.
func (c *call) opened(s *api.Session) sandboxBody {
	body := c.describe(s)
	body.AccessToken = c.api.secret(c.holder, s.Name)
	body.TrafficToken = body.AccessToken
	return body
}

// domain is what the SDKs put after a port and an id to make a host's name. Every name under localhost leads to loopback.
func (c *call) domain() string {
	host, port, _ := net.SplitHostPort(c.R.Host)
	if address, err := netip.ParseAddr(host); err == nil && address.IsLoopback() {
		return "localhost:" + port
	}
	return c.R.Host
}

func (c *call) info() error {
	c.SendJSON(http.StatusOK, c.opened(c.sandbox))
	return nil
}

// metrics has one sample, which it takes now.
func (c *call) metrics() error {
	type sample struct {
		Timestamp     string  `json:"timestamp"`
		TimestampUnix int64   `json:"timestampUnix"`
		CPUCount      int     `json:"cpuCount"`
		CPUUsedPct    float64 `json:"cpuUsedPct"`
		MemUsed       int64   `json:"memUsed"`
		MemTotal      int64   `json:"memTotal"`
		MemCache      int64   `json:"memCache"`
		DiskUsed      int64   `json:"diskUsed"`
		DiskTotal     int64   `json:"diskTotal"`
	}
	now, samples := time.Now(), []sample{}
	start, _ := strconv.ParseInt(c.R.URL.Query().Get("start"), 10, 64)
	end, err := strconv.ParseInt(c.R.URL.Query().Get("end"), 10, 64)
	if start <= now.Unix() && (err != nil || now.Unix() <= end+1) {
		s, err := c.session(api.SessionRequest{Action: "get", Name: c.sandbox.Name, Measure: true})
		if err != nil {
			return err
		}
		load, body := s.Load, c.describe(s)
		samples = append(samples, sample{
			api.Timestamp(now), now.Unix(), body.CPUCount, min(100, 100*load.CPUs / *s.Resources.CPUs),
			load.MemoryBytes, body.MemoryMB << 20, load.CacheBytes, load.DiskBytes, body.DiskSizeMB << 20,
		})
	}
	c.SendJSON(http.StatusOK, samples)
	return nil
}

func (c *call) noContent(err error) error {
	if err == nil {
		c.W.WriteHeader(http.StatusNoContent)
	} else if fault.Is(err, fault.NotFound) {
		return errNoSandbox
	}
	return err
}

func (c *call) kill() error { return c.noContent(c.act("destroy", nil)) }
