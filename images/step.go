package images

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/build/builder"
	"ctrbox/internal/guest/layout"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

// These files hold the host's settings. They are in the call folder, which is no part of a layer.
const (
	bundleFile  = "ca.crt"
	sourcesFile = "sources.list"
	aptFile     = "apt.conf"
	npmFile     = "npmrc"
	cargoFile   = "cargo.toml"
)

// tidyScript removes the logs and backups of apt and dpkg.
const tidyScript = `rm -f /var/log/apt/* /var/log/dpkg.log /var/log/alternatives.log /var/lib/dpkg/*-old /var/cache/debconf/*-old /var/cache/ldconfig/aux-cache`

func stepLimits() oci.Limits {
	return oci.Limits{MemoryBytes: 4 << 30, CPUs: float64(goruntime.NumCPU()), Pids: 4096}
}

// step runs one step of a recipe, and returns the build's document with its layer.
func (b *build) step(ctx context.Context, step runtimes.Step) (_ document, err error) {
	root, err := b.open(ctx, step.Title)
	if err != nil {
		return document{}, err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	if err := root.installDebs(ctx, step); err != nil {
		return document{}, err
	}
	if err := b.fetch(ctx, step, root.CallFolder()); err != nil {
		return document{}, err
	}
	if step.Script != "" {
		if err := root.shell(ctx, b.plan.env, step.Script); err != nil {
			return document{}, err
		}
	}
	return b.commit(ctx, b.doc, root.Root)
}

// stepRoot is a Root whose commands have the host's network and registry settings.
type stepRoot struct {
	*builder.Root
	build *build
	title string
	binds []oci.Bind
}

func (b *build) open(ctx context.Context, title string) (*stepRoot, error) {
	root, err := builder.Open(ctx, b.client, b.dir, b.doc.snapshot())
	if err != nil {
		return nil, err
	}
	r := &stepRoot{Root: root, build: b, title: title}
	files := map[string]string{
		bundleFile:  string(b.settings.CABundle),
		sourcesFile: b.settings.AptSources(),
		aptFile:     aptConfig + b.settings.AptConfig(inCall(bundleFile), inCall(sourcesFile)) + aptProxy(b.settings),
		npmFile:     b.settings.Npmrc(),
		cargoFile:   b.settings.CargoConfig(),
	}
	for _, name := range []string{"resolv.conf", "hosts"} {
		text, _ := os.ReadFile("/etc/" + name) // A host may lack either.
		files[name] = string(text)
		r.binds = append(r.binds, oci.Bind{Source: filepath.Join(root.CallFolder(), name), Target: "/etc/" + name, ReadOnly: true})
	}
	if b.settings.Cargo != "" {
		// Cargo looks for this file in every folder above the working one.
		r.binds = append(r.binds, oci.Bind{Source: filepath.Join(root.CallFolder(), cargoFile), Target: "/.cargo/config.toml", ReadOnly: true})
	}
	for name, text := range files {
		path := filepath.Join(root.CallFolder(), name)
		if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chmod(path, 0o644)); err != nil {
			return nil, errors.Join(err, root.Close())
		}
	}
	return r, nil
}

func inCall(name string) string { return layout.Call + "/" + name }

// shell runs a script, which finds args in "$@". If it fails, the fault ends with its last output.
func (r *stepRoot) shell(ctx context.Context, env []string, script string, args ...string) error {
	own := []string{
		defaultPath, "LANG=C.UTF-8", "HOME=" + layout.Tmp, "DEBIAN_FRONTEND=noninteractive",
		"APT_CONFIG=" + inCall(aptFile), "npm_config_userconfig=" + inCall(npmFile),
	}
	var output builder.Tail
	code, err := r.Run(ctx, builder.Command{
		Args:        slices.Concat([]string{"sh", "-euc", "umask 022; " + script, "sh"}, args),
		Env:         builder.MergeEnv(own, env, r.build.settings.Env(inCall(bundleFile)), r.build.settings.ProxyEnv()),
		Limits:      stepLimits(),
		Binds:       r.binds,
		HostNetwork: true,
	}, &output)
	if err != nil || code == 0 {
		return err
	}
	return r.build.failed(r.title, code, &output)
}

func (b *build) failed(title string, code int, output *builder.Tail) error {
	retry := "run `ctrbox images build " + b.plan.name + "` to go on from that step"
	if !b.since.IsZero() {
		retry = "repeat `ctrbox images update`. The image is unchanged"
	}
	return fault.New(fault.Unavailable,
		"the step %q of the %s image failed with exit code %d; check that this host reaches its package registries and has disk space, "+
			"then %s. Its last output:\n%s", title, b.plan.name, code, retry, output)
}

// version runs a runtime's version command on a snapshot, and discards what that changes.
func (s *Store) version(ctx context.Context, runtime *runtimes.Runtime, snapshot string, env []string) (_ string, err error) {
	const unknown = "unknown"
	if len(runtime.Version) == 0 {
		return unknown, nil
	}
	root, err := builder.Open(ctx, s.client, s.dir, snapshot)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	var output builder.Tail
	code, err := root.Run(ctx, builder.Command{
		Args: runtime.Version, Env: builder.MergeEnv(withPath(env), []string{"HOME=" + layout.Tmp}), Limits: stepLimits(),
	}, &output)
	if err != nil || code != 0 {
		return "", fault.Wrap(err, fault.Unavailable,
			"`%s` does not run in the %s image; use an image that has %s in its PATH. %s",
			strings.Join(runtime.Version, " "), runtime.Name, runtime.Version[0], messageOrOutput(&output, err))
	}
	if line, _, _ := strings.Cut(output.String(), "\n"); line != "" {
		return line, nil
	}
	return unknown, nil
}

// messageOrOutput returns the error's message if it is a fault, and else the output.
func messageOrOutput(output *builder.Tail, err error) string {
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known.Message
	}
	return output.String()
}
