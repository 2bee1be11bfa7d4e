package images

import (
	"context"
	"io"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	records "github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/containerd/errdefs"
	"github.com/containerd/log"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	"github.com/sirupsen/logrus"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/build/mirrors"
	"ctrbox/runtimes"
)

// How long a registry may take to say that it has an image.
const (
	shortWait = 4 * time.Second
	longWait  = 30 * time.Second
)

// normaliseRef completes a short reference such as "python:3.13".
func normaliseRef(name string) (string, error) {
	named, err := reference.ParseDockerRef(name)
	if err != nil {
		return "", fault.New(fault.InvalidArgument, "%q is no image reference (%v); write it as REGISTRY/NAME:TAG", name, err)
	}
	return named.String(), nil
}

// findOrPull returns the unpacked image ref, which it pulls unless the namespace has it.
func (s *Store) findOrPull(ctx context.Context, ref string, wait time.Duration) (records.Image, document, error) {
	record, err := s.records.Get(ctx, ref)
	if errdefs.IsNotFound(err) {
		record, err = s.pull(ctx, ref, wait)
	}
	if err != nil {
		return record, document{}, err
	}
	doc, err := s.read(ctx, record.Target)
	if err != nil {
		return record, doc, fault.Wrap(err, fault.Unavailable,
			"the image %s is incomplete, or not for %s; choose another", ref, platforms.Format(hostPlatform))
	}
	return record, doc, s.unpack(ctx, record.Target)
}

func (s *Store) pull(ctx context.Context, ref string, wait time.Duration) (record records.Image, err error) {
	// The resolver logs each failed request by itself, and the error says the same.
	silent := logrus.New()
	silent.SetOutput(io.Discard)
	ctx = log.WithLogger(ctx, logrus.NewEntry(silent))
	// This resolver speaks plain HTTP to loopback alone, and honours the proxy variables.
	resolver := docker.NewResolver(docker.ResolverOptions{Hosts: docker.ConfigureDefaultRegistries(
		docker.WithPlainHTTP(docker.MatchLocalhost), docker.WithAuthorizer(docker.NewDockerAuthorizer()))})
	asking, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if _, _, err = resolver.Resolve(asking, ref); err == nil {
		record, err = s.client.Containerd().Fetch(ctx, ref,
			containerd.WithResolver(resolver), containerd.WithPlatformMatcher(hostOnly))
	}
	if err != nil {
		return record, fault.Wrap(err, fault.Unavailable,
			"cannot pull %s (%s); check its name and the network, or bring it with `ctrbox images import`", ref, mirrors.Redact(err.Error()))
	}
	return record, nil
}

// adoptOverride makes the operator's image ready for a runtime, and checks that it has the toolchain.
func (s *Store) adoptOverride(ctx context.Context, runtime *runtimes.Runtime, ref string, progress func(string)) error {
	progress("Getting " + ref)
	record, doc, err := s.findOrPull(ctx, ref, longWait)
	if err != nil {
		return err
	}
	version, err := s.version(ctx, runtime, doc.snapshot(), doc.config.Config.Env)
	if err != nil {
		return err
	}
	label := versionLabel(runtime.Name, record.Target.Digest)
	record.Labels = map[string]string{label: version}
	_, err = s.records.Update(ctx, record, "labels."+label)
	return err
}

// versionLabel names the label that holds the toolchain's version in an operator's image. It includes
// the digest, because the reference may later point to another image.
func versionLabel(runtime string, image digest.Digest) string {
	return annotationVersion + "." + runtime + "." + image.Encoded()[:12]
}
