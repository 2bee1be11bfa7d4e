package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/cli/vm"
	"ctrbox/internal/config"
)

// setup prepares the place where sandboxes run. Every step can be repeated.
type setup struct {
	*app
	yes, noShare, registries bool
	share                    string
}

func setupCommand(a *app) *cobra.Command {
	s := &setup{app: a}
	command := &cobra.Command{
		Use:   "setup [IMAGE...]",
		Short: "Prepare this computer: on a Mac a virtual machine, then a shared folder and the images",
		Long: `Prepare this computer. On a Mac, this finds or starts a Colima or Lima virtual machine, and puts ctrbox into it.
It offers one folder, ~/ctrbox, that sessions can mount, and asks whether they may reach the package registries.
Then it builds the images: by default those of all languages. Run it again after an upgrade.`,
		ValidArgs: imageNames(),
		RunE:      s.run,
	}
	flags := command.Flags()
	flags.BoolVarP(&s.yes, "yes", "y", false, "answer every question with yes, except that on the registries")
	flags.BoolVar(&s.registries, "registries", false, "let sessions ask for the package registries; =false skips the question")
	flags.StringVar(&s.share, "share", "", "offer this folder to sessions, in place of ~/ctrbox")
	flags.BoolVar(&s.noShare, "no-share", false, "offer no folder")
	command.MarkFlagsMutuallyExclusive("share", "no-share")
	return command
}

func (s *setup) run(command *cobra.Command, images []string) error {
	if _, err := (api.ImageRequest{Names: images}).Runtimes(); err != nil {
		return err
	}
	m, err := s.chooseMachine(command.Context())
	switch {
	case err != nil:
		return err
	case m == nil:
		return s.onHost(command, images)
	}
	return s.onMachine(command, *m, images)
}

func (s *setup) chooseMachine(ctx context.Context) (*vm.Machine, error) {
	m, err := s.namedMachine()
	if m == nil {
		m, err = vm.Remembered()
	}
	if m != nil || err != nil || !s.needsMachine() {
		return m, err
	}
	found, err := vm.Find(ctx)
	return &found, err
}

func (s *setup) agrees(ctx context.Context, question string) bool {
	return s.yes || confirm(ctx, question)
}

func tell(format string, args ...any) { fmt.Fprintf(stderr, "ctrbox: "+format+"\n", args...) }

func (s *setup) onMachine(command *cobra.Command, m vm.Machine, images []string) error {
	ctx := command.Context()
	status, err := m.Status(ctx)
	if err != nil {
		return err
	}
	shared, err := s.sharedFolder(ctx)
	if err != nil {
		return err
	}
	if !status.Running() {
		start := m.StartLine(status, shared)
		if !s.agrees(ctx, fmt.Sprintf("The virtual machine %s is not running. Run `%s`?", m, start)) {
			return fault.New(fault.Unavailable, "sandboxes need a running virtual machine; run `%s` and then `ctrbox setup`, or pass --yes", start)
		}
		if err := m.Start(ctx, status, shared); err != nil {
			return err
		}
		if status, err = m.Status(ctx); err != nil {
			return err
		}
	}
	if gib := status.Memory / (1 << 30); gib < vm.GoodMemory {
		tell("%s has %.3g GiB of memory, which is too little for the ML image or many sessions; stop it, and give it %d with --memory", m, gib, vm.GoodMemory)
	}
	tell("putting ctrbox into %s", m)
	if err := errors.Join(m.Install(ctx, status), ctx.Err()); err != nil {
		return err
	}
	if err := m.Remember(); err != nil {
		return err
	}
	if shared != "" && !m.CanWrite(ctx, shared) {
		tell("%s is not shared, since %s cannot write to it; %s; then run `ctrbox setup` again", shared, m, m.SharingRemedy(shared))
		shared = ""
	}
	sharing := "--no-share"
	if shared != "" {
		sharing = "--share=" + shared
	}
	registries := "--registries=" + strconv.FormatBool(s.wantsRegistries(command))
	return passExitCode(s.routeTo(m).Run(ctx, stdout, append([]string{"setup", sharing, registries, "--"}, images...)...))
}

// sharedFolder makes the folder that the user agrees to share, and returns its full path, or "".
func (s *setup) sharedFolder(ctx context.Context) (string, error) {
	if s.noShare {
		return "", nil
	}
	home, _ := os.UserHomeDir()
	person, unknown := user.LookupId(os.Getenv("SUDO_UID"))
	if os.Geteuid() != 0 || unknown != nil {
		person = nil
	} else {
		home = person.HomeDir
	}
	suggested := filepath.Join(home, "ctrbox")
	if s.share == "" && (home == "" || !s.agrees(ctx, "Let sessions read and write "+suggested+", to exchange files with them?")) {
		return "", nil
	}
	folder, err := filepath.Abs(cmp.Or(s.share, suggested))
	if err == nil {
		err = makeFolderFor(person, folder)
	}
	if err != nil {
		return "", fault.New(fault.InvalidArgument, "cannot share the folder (%v); name another with --share, or pass --no-share", err)
	}
	return folder, nil
}

// makeFolderFor creates a folder owned by the user behind sudo, or else by the user nobody. A folder that exists keeps its owner.
func makeFolderFor(person *user.User, folder string) error {
	if info, err := os.Stat(folder); err == nil && info.IsDir() {
		return nil
	}
	if err := os.Mkdir(folder, 0o755); err != nil || os.Geteuid() != 0 {
		return err
	}
	if person == nil || person.Uid == "0" {
		const nobody = 65534 // A sandbox never writes as root.
		return os.Lchown(folder, nobody, nobody)
	}
	uid, _ := strconv.Atoi(person.Uid)
	gid, _ := strconv.Atoi(person.Gid)
	return os.Lchown(folder, uid, gid)
}

// onHost does the set-up on containerd's host, on Linux or in a Mac's virtual machine. A user who is not root has the daemon build the images.
func (s *setup) onHost(command *cobra.Command, images []string) error {
	switch err := needRoot("share a folder with sessions"); {
	case err == nil:
		if err := s.offerFolder(command); err != nil {
			return err
		}
		if err := s.offerRegistries(command); err != nil {
			return err
		}
	case s.share != "":
		return err
	case s.registries:
		return needRoot("offer the registries to sessions")
	case !s.noShare:
		tell("only root can share a folder with sessions; `sudo ctrbox setup` offers ~/ctrbox")
	}
	if _, err := s.images(command, api.ImageRequest{Action: "build", Names: images, Sink: stdout}); err != nil {
		return err
	}
	tell("ready; add it to Claude Code with `ctrbox register claude-code`")
	return nil
}

func (s *setup) offerFolder(command *cobra.Command) error {
	folder, err := s.sharedFolder(command.Context())
	if folder == "" {
		return err
	}
	file := cmp.Or(s.namedConfig(), config.DefaultFile)
	added, err := addMount(file, folder)
	if err != nil {
		return fault.New(fault.Unavailable, "cannot add the shared folder to %s (%v); add it there under [[mounts]], with path and writable = true", file, err)
	}
	if added {
		tell("sessions can now mount %s; a server that is running needs a restart to see that", folder)
	}
	return nil
}

// addMount appends to the configuration, so that its comments and order stay. A folder that is listed already is left as it is.
func addMount(file, folder string) (added bool, _ error) {
	type entry struct {
		Path     string `toml:"path"`
		Writable bool   `toml:"writable"`
	}
	var listed struct {
		Mounts []entry `toml:"mounts"`
	}
	content, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	content = bytes.TrimPrefix(content, []byte("\uFEFF"))
	if err := toml.Unmarshal(content, &listed); err != nil {
		return false, err
	}
	if slices.ContainsFunc(listed.Mounts, func(m entry) bool { return filepath.Clean(m.Path) == folder }) {
		return false, nil
	}
	listed.Mounts = []entry{{folder, true}}
	addition, err := toml.Marshal(listed)
	if len(content) > 0 {
		addition = append([]byte("\n"), addition...)
	}
	// A list that was written as mounts = [...] cannot be added to.
	if err = cmp.Or(err, toml.Unmarshal(slices.Concat(content, addition), &listed), os.MkdirAll(filepath.Dir(file), 0o755)); err != nil {
		return false, err
	}
	output, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return false, err
	}
	_, err = output.Write(addition)
	return true, errors.Join(err, output.Close())
}
