package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"ctrbox/internal/api"
	"ctrbox/internal/config"
	"ctrbox/internal/server/outbox"
)

// settingFlags are the settings that have a flag, by key.
var settingFlags = map[string]string{
	"address":   `containerd's socket, or "private" for ctrbox's own daemon (CONTAINERD_ADDRESS)`,
	"namespace": "containerd's namespace (CTRBOX_NAMESPACE)",
	"state_dir": "the state folder (CTRBOX_STATE_DIR)",
	"security":  "strict, standard or permissive (CTRBOX_SECURITY)",
	"log_level": "debug, info, warn or error (LOG_LEVEL)",
}

// app is what the commands share. Each part is made when a command first asks for it.
type app struct {
	configFile, vm string
	flags          map[string]*string

	settings *config.Config
	log      *zap.Logger
	opened   api.Service
	// limits are those of the opened service, which may be another process.
	limits  config.Limits
	closers []func()
}

func (a *app) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.configFile, "config", "", "the TOML file (CTRBOX_CONFIG; default "+config.DefaultFile+")")
	flags.StringVar(&a.vm, "vm", "", "work in a virtual machine: colima[:PROFILE], lima[:INSTANCE] or auto (CTRBOX_VM)")
	a.flags = map[string]*string{}
	for key, usage := range settingFlags {
		a.flags[key] = flags.String(strings.ReplaceAll(key, "_", "-"), "", usage)
	}
}

func (a *app) flagValues() map[string]string {
	values := map[string]string{}
	for key, value := range a.flags {
		values[key] = *value
	}
	return values
}

func (a *app) config() (*config.Config, error) {
	if a.settings != nil {
		return a.settings, nil
	}
	settings, err := config.Load(a.configFile, a.flagValues())
	if err == nil {
		a.settings = settings
	}
	return settings, err
}

func (a *app) logger(levelName string, lifetime api.Lifetime) *zap.Logger {
	level, _ := zapcore.ParseLevel(levelName)
	// A command's standard error belongs to the user's program, so it gets only warnings.
	if lifetime != api.Server && level == zapcore.InfoLevel {
		level = zapcore.WarnLevel
	}
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime, encoding.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	// By default zap reports a failed write to os.Stderr, and would hang there.
	a.log = zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.AddSync(stderr), level), zap.ErrorOutput(zapcore.AddSync(stderr)))
	return a.log
}

// open selects the service: an engine in this process, the daemon or a virtual machine.
// unreached says why a remote one does not answer now. Later calls try it again.
func (a *app) open(ctx context.Context, lifetime api.Lifetime) (unreached, err error) {
	defer func() {
		if err == nil {
			a.opened = outbox.ForPerson(a.opened, config.Given(a.flagValues())["outbox"])
		}
	}()
	client, err := a.remote(lifetime)
	if err != nil {
		return nil, err
	}
	if client == nil {
		if a.opened, err = a.local(lifetime); err == nil {
			a.limits = a.settings.Limits
		}
		return nil, err
	}
	a.logger(a.logLevel(), lifetime)
	a.opened = client
	if a.limits, unreached = client.Limits(ctx); unreached != nil {
		a.limits = config.Default().Limits
	}
	return unreached, nil
}

// service returns the service for a command, and fails if it cannot be reached.
func (a *app) service(ctx context.Context, lifetime api.Lifetime) (_ api.Service, err error) {
	if a.opened == nil {
		err = cmp.Or(a.open(ctx, lifetime))
	}
	return a.opened, err
}

// terminalUser is the caller of a command's requests. A daemon ignores it, and asks the kernel who has connected.
var terminalUser = api.Caller{Owner: api.RootOwner, Admin: true, Progress: func(step string) { tell("%s", step) }}

// ask does one request for the user at the terminal.
func ask[R any](ctx context.Context, a *app, request api.Request[R]) (*R, error) {
	service, err := a.service(ctx, api.OneCall)
	if err != nil {
		return nil, err
	}
	return api.Do(ctx, service, terminalUser, request)
}

// images does one request of `ctrbox images`.
func (a *app) images(command *cobra.Command, request api.ImageRequest) (*api.ImageResult, error) {
	// The operator's own languages are known once the service is open.
	if _, err := request.Runtimes(); err != nil {
		_, _ = a.service(command.Context(), api.OneCall)
		if _, err = request.Runtimes(); err != nil {
			return nil, err
		}
	}
	return ask(command.Context(), a, request)
}

func (a *app) close() {
	for _, closer := range a.closers {
		closer()
	}
	a.closers = nil
}

func printJSON(value any) error {
	encoder := json.NewEncoder(stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printTable prints aligned columns. The header and each row separate their cells with tabs.
func printTable[T any](header string, items []T, row func(T) string) error {
	table := tabwriter.NewWriter(stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, header)
	for _, item := range items {
		_, _ = fmt.Fprintln(table, row(item))
	}
	return table.Flush()
}

// answers is shared by all questions, because its buffer may already hold the next answer.
var answers = bufio.NewReader(os.Stdin)

func confirm(ctx context.Context, question string) bool {
	fmt.Fprint(stderr, question, " [y/N] ")
	answered := make(chan string, 1)
	go func() {
		answer, _ := answers.ReadString('\n')
		answered <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answered:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
