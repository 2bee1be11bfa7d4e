package snapshots

import (
	"context"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"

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
}

func (s *Store) startProxy(ctx context.Context, p plan, folder string) (_ *builderProxy, err error) {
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
	proxy.Proxy, err = egress.New(settings.ProxyOptions(egress.Policy{
		AnyHost: len(s.options.Hosts) == 0, Hosts: s.options.Hosts, HostsSetting: "packages.hosts",
		Private: s.options.Private, PrivateSetting: "packages.private_addresses",
		FirstIsRegistry: isDefault && !slices.ContainsFunc(p.Image.Env, bypassesRegistry),
	}))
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
