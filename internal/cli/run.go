package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
	"ctrbox/internal/config"
	"ctrbox/internal/guest/wire"
	"ctrbox/runtimes"
)

type runOptions struct {
	request     api.ExecuteRequest
	timeout     string
	files, env  []string
	mounts      []string
	json, batch bool
	jobs        int
}

func runCommand(a *app) *cobra.Command {
	var options runOptions
	command := &cobra.Command{
		Use:   "run [FILE | -l LANG -c CODE | --batch] [-- ARGS...]",
		Short: "Run one program in a sandbox, or a batch of them",
		Long: `Run one program in a sandbox. Its input and output pass through as raw bytes, and its exit code
is passed on. 125 means that ctrbox itself failed. FILE may be "-", for standard input.`,
		Example: `  ctrbox run report.py --file data.csv -- --year 2025
  echo hello | ctrbox run -l bash -c 'tr a-z A-Z'
  ctrbox run --batch < calls.jsonl > results.jsonl`,
		RunE: func(command *cobra.Command, args []string) error {
			if options.batch {
				return runBatch(command, a, options.jobs, args)
			}
			return options.run(command, a, args)
		},
	}
	flags := command.Flags()
	flags.StringVarP(&options.request.Language, "language", "l", "", "the language, where the file's name does not tell it")
	flags.StringVarP(&options.request.Code, "code", "c", "", "the source, in place of a file")
	flags.StringVarP(&options.request.Session, "session", "s", "", "run in this session")
	flags.BoolVar(&options.request.ML, "ml", false, "use the Python ML image")
	flags.StringArrayVar(&options.request.Packages, "with", nil, "install this package first; can be repeated")
	flags.StringVar(&options.timeout, "timeout", "", `milliseconds, or a duration such as "2m" (default 30s)`)
	flags.StringArrayVar(&options.files, "file", nil, "copy a file into the workspace first: PATH, or PATH:NAME")
	flags.StringArrayVar(&options.mounts, "mount", nil, mountUsage)
	flags.StringArrayVarP(&options.env, "env", "e", nil, envUsage)
	flags.StringArrayVarP((*[]string)(&options.request.Outputs), "output", "o", nil, "afterwards put this path or glob in the outbox; can be repeated")
	flags.BoolVar(&options.request.Optimize, "optimize", false, "build Rust with optimisation")
	flags.BoolVar(&options.request.Usage, "usage", false, "report CPU time and peak memory")
	flags.BoolVar(&options.json, "json", false, "print the result of sandbox_execute, and not the streams")
	flags.BoolVar(&options.batch, "batch", false, "read sandbox_execute arguments as JSON lines with an id, and print a result line for each")
	flags.IntVarP(&options.jobs, "jobs", "j", 0, "with --batch: how many calls run at once (default: the number of CPUs)")
	addResourceFlags(command, &options.request.Resources, false)
	return command
}

func (o *runOptions) run(command *cobra.Command, a *app, args []string) error {
	service, err := a.service(command.Context(), api.OneCall)
	if err != nil {
		return err
	}
	if err := o.complete(command, args, a.limits); err != nil {
		return err
	}
	result, err := api.Do(command.Context(), service, terminalUser, o.request)
	if err != nil {
		return err
	}
	if o.json {
		err = printJSON(withImages(result))
	} else {
		o.printRest(result)
	}
	switch {
	case err != nil:
		return err
	case result.ExitCode == nil:
		return exitCode(exitOwnFailure)
	default:
		return exitCode(*result.ExitCode)
	}
}

// printedResult is a result for a reader who has no image blocks.
type printedResult struct {
	*api.ExecuteResult
	Images []api.Image `json:"images,omitempty"`
}

func withImages(result *api.ExecuteResult) printedResult { return printedResult{result, result.Images} }

// printRest prints what the streams did not carry. Only a session is a REPL, so only there is the last value output.
func (o *runOptions) printRest(result *api.ExecuteResult) {
	fmt.Fprint(stdout, result.Stdout)
	fmt.Fprint(stderr, result.Stderr, result.Background)
	if o.request.Session != "" && result.Result != "" {
		fmt.Fprintln(stdout, result.Result)
	}
	if len(result.Images) > 0 {
		result.Notes = append(result.Notes, "The code showed images; --json includes them.")
	}
	for _, file := range result.Files {
		result.Notes = append(result.Notes, "Handed over: "+printable(file.Path))
	}
	if used := result.Usage; used != nil {
		result.Notes = append(result.Notes, fmt.Sprintf("The code used %.0f ms of CPU time, and at most %.1f MiB.", used.CPUTime, float64(used.PeakMemory)/(1<<20)))
	}
	printNotes(result.Notes)
}

// complete fills the request in from the command line.
func (o *runOptions) complete(command *cobra.Command, args []string, limits config.Limits) error {
	request := &o.request
	request.Streams = &api.Streams{Stdin: os.Stdin}
	if !o.json {
		request.Streams.Stdout, request.Streams.Stderr = stdout, stderr
	}
	hasFile := len(args) > 0 && command.ArgsLenAtDash() != 0
	switch hasCode := command.Flags().Changed("code"); {
	case hasFile && hasCode:
		return fmt.Errorf("both -c and the file %q give the source; drop one, or put the program's arguments after --", args[0])
	case hasFile:
		if err := o.readSource(args[0], limits.Code); err != nil {
			return err
		}
		args = args[1:]
	case !hasCode && request.Session == "":
		return errors.New("there is nothing to run; give a file, or -l LANG -c CODE")
	}
	var badMount, badEnv error
	request.Args = args
	if request.Env, badEnv = parseEnv(o.env); badEnv == nil && request.Session == "" {
		badEnv = checkUTF8(request.Env)
	}
	request.Mounts, badMount = parseMounts(o.mounts)
	return errors.Join(o.parseTimeout(), o.readFiles(limits.Request), badEnv, badMount)
}

func (o *runOptions) readSource(path string, limit config.Size) error {
	source, err := readAtMost(path, limit, "limits.code")
	if err != nil {
		return err
	}
	if o.request.Code, err = config.DecodeText(source); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if !strings.Contains(o.request.Code, "\n") {
		// With lines that end in CR alone, a first comment would swallow the program.
		o.request.Code = strings.ReplaceAll(o.request.Code, "\r", "\n")
	}
	if o.request.Language == "" {
		o.request.Language = guessLanguage(path, o.request.Code)
	}
	if o.request.Language == "" && o.request.Session == "" && !o.request.ML {
		return fmt.Errorf("cannot tell the language of %s; give it with -l", path)
	}
	return nil
}

// guessLanguage goes by the file's extension, then by its #! line.
func guessLanguage(path, source string) string {
	for _, r := range runtimes.Languages() {
		if slices.Contains(r.Extensions, strings.ToLower(filepath.Ext(path))) {
			return r.Language
		}
	}
	if first, _, _ := strings.Cut(source, "\n"); strings.HasPrefix(first, "#!") {
		for word := range strings.FieldsSeq(first) {
			if r := runtimes.Find(filepath.Base(word)); r != nil {
				return r.Language
			}
		}
	}
	return ""
}

func readAtMost(path string, limit config.Size, setting string) ([]byte, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, fmt.Errorf("%w; check the path", err)
		}
		defer file.Close()
	}
	content, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if err != nil {
		return nil, fmt.Errorf("%w; give a file", err)
	}
	if len(content) > int(limit) {
		return nil, fmt.Errorf("too_large: %s is past the limit (%s); copy large files into a session with `ctrbox cp`", path, setting)
	}
	return content, nil
}

func (o *runOptions) readFiles(room config.Size) error {
	o.request.Files = map[string]string{}
	for _, path := range o.files {
		name := filepath.Base(path)
		if _, err := os.Stat(path); err != nil && strings.Contains(path, ":") {
			path, name, _ = strings.Cut(path, ":")
		} else if filepath.IsLocal(path) {
			name = filepath.Clean(path)
		}
		name = wire.EscapeName(name)
		if _, taken := o.request.Files[name]; taken {
			return fmt.Errorf("two files would both be %q in the workspace; rename one with --file PATH:NAME", name)
		}
		content, err := readAtMost(path, room, "limits.request")
		if err != nil {
			return err
		}
		o.request.Files[name], room = string(content), room-config.Size(len(content))
	}
	return nil
}

func (o *runOptions) parseTimeout() error {
	if o.timeout == "" {
		return nil
	}
	milliseconds, err := strconv.ParseInt(o.timeout, 10, 64)
	if err != nil {
		var duration config.Duration
		if err := duration.UnmarshalText([]byte(o.timeout)); err != nil {
			return fmt.Errorf("--timeout: %w", err)
		}
		milliseconds = duration.Std().Milliseconds()
	}
	o.request.Timeout = &milliseconds
	return nil
}

const envUsage = "set a variable: NAME=value, or NAME to pass on your own"

func parseEnv(variables []string) (map[string]string, error) {
	env := map[string]string{}
	for _, variable := range variables {
		name, value, given := strings.Cut(variable, "=")
		if !given {
			if value, given = os.LookupEnv(name); !given {
				return nil, fmt.Errorf("--env %s: you have no such variable; write %[1]s=value", name)
			}
		}
		env[name] = value
	}
	return env, nil
}

// checkUTF8 is for variables that reach a sandbox as JSON, which would replace the invalid bytes.
func checkUTF8(env map[string]string) error {
	for name, value := range env {
		if !utf8.ValidString(name + "=" + value) {
			return fmt.Errorf("--env %q is not UTF-8; convert it with iconv, or pass it in a file", name)
		}
	}
	return nil
}

const mountUsage = "show a folder that the settings offer in the workspace: SOURCE[:TARGET][:rw]"

// parseMounts reads each SOURCE[:TARGET][:ro|:rw]. A folder whose own name has a colon is taken whole.
func parseMounts(texts []string) (mounts []api.Mount, _ error) {
	for _, text := range texts {
		var mount api.Mount
		mount.Source, mount.Writable = strings.CutSuffix(strings.TrimSuffix(text, ":ro"), ":rw")
		if _, err := os.Stat(mount.Source); err != nil {
			if colon := strings.LastIndexByte(mount.Source, ':'); colon >= 0 {
				mount.Source, mount.Target = mount.Source[:colon], mount.Source[colon+1:]
			}
		}
		if mount.Source == "" {
			return nil, fmt.Errorf("--mount %q names no folder; write SOURCE[:TARGET][:rw]", text)
		}
		// A shell leaves "~" alone after "=", and the server knows what it means.
		if !strings.HasPrefix(mount.Source, "~/") {
			var err error
			if mount.Source, err = filepath.Abs(mount.Source); err != nil {
				return nil, fmt.Errorf("--mount %q: %w; give the full path", text, err)
			}
		}
		mounts = append(mounts, mount)
	}
	return mounts, nil
}
