package snapshots

import (
	"context"
	"errors"
	"net"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strconv"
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

// builderProxy is one install's proxy, with the folder that holds its socket and the mirrors' settings.
type builderProxy struct {
	*egress.Proxy
	folder string
	// settings holds no credentials.
	settings mirrors.Settings
	// loopback lists the mirrors on the host's loopback.
	loopback []string
	// reached holds, as keys, the HOST:PORT of each connection that was made.
	reached sync.Map
}

// reachedOnly narrows a policy to its registries, its listed hosts, and the hosts that this proxy has connected to.
func (proxy *builderProxy) reachedOnly(policy *egress.Policy) {
	policy.AnyHost, policy.FirstIsRegistry = false, false
	for address := range proxy.reached.Range {
		policy.Registries = append(policy.Registries, &url.URL{Host: address.(string)})
	}
}

func (proxy *builderProxy) observe(event egress.Event) {
	if event.Reason == "" {
		proxy.reached.Store(net.JoinHostPort(event.Host, strconv.Itoa(event.Port)), true)
	}
}

// startProxy starts a builder's proxy. narrow, if not nil, changes its policy first.
func (s *Store) startProxy(ctx context.Context, p plan, folder string, narrow func(*egress.Policy)) (_ *builderProxy, err error) {
	// The host's files are read for each install, so that a correction needs no restart.
	var settings mirrors.Settings
	if p.Installer.System {
		settings = mirrors.Read(ctx)
	} else {
		settings = mirrors.ReadWithoutApt()
	}
	if err := settings.Check(p.Installer.Name); err != nil {
		return nil, err
	}
	settings, isDefault := settings.For(p.Installer.Name)
	proxy := &builderProxy{folder: folder, settings: settings.Anonymous()}
	options := settings.ProxyOptions(egress.Policy{
		AnyHost: len(s.options.Hosts) == 0, Hosts: s.options.Hosts, HostsSetting: "packages.hosts",
		Private: s.options.Private, PrivateSetting: "packages.private_addresses",
		FirstIsRegistry: isDefault && !slices.ContainsFunc(p.Image.Env, bypassesRegistry),
	})
	if narrow != nil {
		narrow(&options.Policy)
	} else if p.Manifests != nil {
		options.Observe = proxy.observe
	}
	proxy.Proxy, err = egress.New(options)
	if err != nil {
		return nil, err
	}
	proxy.settings.CABundle = slices.Concat(settings.CABundle, proxy.Authority())
	// apt uses its proxy for every address.
	if !p.Installer.System {
		proxy.loopback = settings.Loopback()
	}
	err = writeFiles(folder, map[string]string{
		path.Base(bundleFile):  string(proxy.settings.CABundle),
		path.Base(npmFile):     proxy.settings.Npmrc(),
		path.Base(aptFile):     proxy.settings.AptConfig(bundleFile, sourcesFile),
		path.Base(sourcesFile): proxy.settings.AptSources(),
	})
	if err != nil {
		return nil, errors.Join(err, proxy.Close())
	}
	listener, err := sockets.Listen(filepath.Join(folder, path.Base(layout.ProxySocket)))
	if err != nil {
		return nil, errors.Join(err, proxy.Close())
	}
	proxy.Start(listener)
	return proxy, nil
}

// bypassesRegistry reports an image's variable that can make Go skip its registry. The first host that Go
// asks for may then be one that a caller named, so that host must not count as a registry.
func bypassesRegistry(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	return name == "GOPROXY" || name == "GOPRIVATE" || name == "GONOPROXY"
}

func (proxy *builderProxy) env() []string {
	return append(proxy.settings.Env(bundleFile), "npm_config_userconfig="+npmFile, "APT_CONFIG="+aptFile)
}
