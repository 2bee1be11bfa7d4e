package snapshots

import (
	"crypto/x509"
	"errors"
	"net"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"ctrbox/internal/build/mirrors"
	"ctrbox/internal/egress"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/sys/sockets"
)

// The host's settings, as an online builder sees them.
const (
	bundleFile  = layout.Host + "/ca.crt"
	npmFile     = layout.Host + "/npmrc"
	aptFile     = layout.Host + "/apt.conf"
	sourcesFile = layout.Host + "/sources.list"
)

// maxMishaps bounds the refusals and failed connections that a failure's message lists.
const maxMishaps = 3

// gate is one install's proxy, with the folder that holds its socket and the mirrors' settings.
type gate struct {
	proxy  *egress.Proxy
	folder string
	// settings holds no credentials.
	settings mirrors.Settings
	// loopback lists the mirrors on the host's loopback.
	loopback []string

	mu      sync.Mutex
	mishaps []string
}

func (s *Store) openGate(p plan, folder string) (_ *gate, err error) {
	settings, isDefault := s.settings.For(p.Installer.Name)
	g := &gate{folder: folder, settings: settings.Anonymous()}
	registries := settings.Registries()
	for _, registry := range registries {
		if token := settings.Token(registry); token != "" {
			registry.User = egress.Token(token)
		}
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(settings.CABundle)
	g.proxy, err = egress.New(egress.Options{
		Policy: egress.Policy{
			AnyHost: len(s.options.Hosts) == 0, Hosts: s.options.Hosts, HostsSetting: "packages.hosts",
			Private: s.options.Private, PrivateSetting: "packages.private_addresses",
			Registries: registries, FirstIsRegistry: isDefault && !slices.ContainsFunc(p.Image.Env, bypassesRegistry),
		},
		Upstream: egress.Upstream{HTTP: settings.HTTPProxy, HTTPS: settings.HTTPSProxy, NoProxy: settings.NoProxy},
		Roots:    roots,
		Observe:  g.observe,
	})
	if err != nil {
		return nil, err
	}
	g.settings.CABundle = slices.Concat(settings.CABundle, g.proxy.Authority())
	// apt uses its proxy for every address.
	if !p.Installer.System {
		g.loopback = loopbackMirrors(settings)
	}
	err = writeFiles(folder, map[string]string{
		path.Base(bundleFile):  string(g.settings.CABundle),
		path.Base(npmFile):     g.settings.Npmrc(),
		path.Base(aptFile):     g.settings.AptConfig(bundleFile, sourcesFile),
		path.Base(sourcesFile): g.settings.AptSources(),
	})
	if err != nil {
		return nil, errors.Join(err, g.proxy.Close())
	}
	listener, err := sockets.Listen(filepath.Join(folder, path.Base(layout.ProxySocket)))
	if err != nil {
		return nil, errors.Join(err, g.proxy.Close())
	}
	g.proxy.Start(listener)
	return g, nil
}

// bypassesRegistry finds an image's variable with which Go may go first to a host that a caller named.
func bypassesRegistry(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	return name == "GOPROXY" || name == "GOPRIVATE" || name == "GONOPROXY"
}

func loopbackMirrors(settings mirrors.Settings) (addresses []string) {
	for _, registry := range settings.Registries() {
		if host := registry.Hostname(); host == "localhost" || net.ParseIP(host).IsLoopback() {
			addresses = append(addresses, net.JoinHostPort(host, egress.Port(registry)))
		}
	}
	return addresses
}

func (g *gate) env() []string {
	return append(g.settings.Env(bundleFile), "npm_config_userconfig="+npmFile, "APT_CONFIG="+aptFile)
}

func (g *gate) observe(event egress.Event) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if event.Reason != "" && len(g.mishaps) < maxMishaps && !slices.Contains(g.mishaps, event.Reason) {
		g.mishaps = append(g.mishaps, event.Reason)
	}
}

// takeMishaps returns what went wrong at the proxy since the last call. Installers show only a status.
func (g *gate) takeMishaps() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	mishaps := g.mishaps
	g.mishaps = nil
	return mishaps
}
