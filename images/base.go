package images

import (
	"context"
	_ "embed" // For the script.
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/containerd/containerd/v2/core/images/converter"
	"go.uber.org/zap"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/build/builder"
	"ctrbox/internal/build/mirrors"
	"ctrbox/internal/sys/programs"
)

const keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"

//go:embed bootstrap.sh
var bootstrapScript string

// base returns a document with the layers of Debian.
func (b *build) base(ctx context.Context) (document, error) {
	switch b.options.Base {
	case Bootstrap:
		return b.bootstrap(ctx)
	case "":
		doc, err := b.pullBase(ctx, b.slimRef, shortWait)
		if err == nil || ctx.Err() != nil {
			return doc, err
		}
		b.options.Log.Info("no registry has the base image, so it is bootstrapped", zap.Error(err))
		return b.bootstrap(ctx)
	default:
		return b.pullBase(ctx, b.options.Base, longWait)
	}
}

func (b *build) pullBase(ctx context.Context, name string, wait time.Duration) (document, error) {
	ref, err := normaliseRef(name)
	if err != nil {
		return document{}, err
	}
	_, doc, err := b.findOrPull(ctx, ref, wait)
	if err != nil {
		return document{}, err
	}
	doc = doc.layers(len(doc.manifest.Layers))
	for i := range doc.manifest.Layers {
		layer := &doc.manifest.Layers[i]
		layer.MediaType = converter.ConvertDockerMediaTypeToOCI(layer.MediaType)
	}
	return doc, b.addToLease(ctx, doc)
}

// bootstrap runs mmdebstrap on the host, straight into a snapshot.
func (b *build) bootstrap(ctx context.Context) (_ document, err error) {
	program, missing := programs.Find("mmdebstrap")
	if _, err := os.Stat(keyring); err != nil || missing != nil {
		return document{}, fault.New(fault.Unavailable,
			"Debian cannot be bootstrapped without mmdebstrap and its keys; run `apt-get install mmdebstrap debian-archive-keyring`, "+
				"or bring images with `ctrbox images import`")
	}
	root, err := builder.Open(ctx, b.client, b.dir, "")
	if err != nil {
		return document{}, err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	scratch, err := b.dir.Scratch()
	if err != nil {
		return document{}, err
	}
	defer os.RemoveAll(scratch)
	bundle := filepath.Join(scratch, bundleFile)
	if err := errors.Join(os.Chmod(scratch, 0o700), os.WriteFile(bundle, b.settings.CABundle, 0o600)); err != nil {
		return document{}, err
	}

	var output builder.Tail
	command := exec.CommandContext(ctx, "/bin/sh", "-c", bootstrapScript, "bootstrap", program, keyring, mirrors.Suite, root.Changes())
	command.Env = slices.Concat(b.settings.ProxyEnv(), []string{
		defaultPath, "LC_ALL=C.UTF-8", "TMPDIR=" + scratch, "CA_BUNDLE=" + bundle,
		"SOURCES=" + strings.TrimSpace(b.settings.AptSources()), "APT_PROXY=" + aptProxy(b.settings),
	})
	command.Stdout, command.Stderr = &output, &output
	// The script has its own namespaces, so all its processes and mounts end with it. It exits when its
	// standard input closes, which happens at the latest when this process dies.
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	if _, err := command.StdinPipe(); err != nil {
		return document{}, err
	}
	err = command.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return document{}, b.failed(b.plan.stages[0].Title, exit.ExitCode(), &output)
	}
	if err != nil {
		return document{}, err
	}
	return b.commit(ctx, document{}, root)
}
