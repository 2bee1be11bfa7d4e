package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"ctrbox/internal/api"
	"ctrbox/internal/config"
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
	configFile string
	flags      map[string]*string

	settings *config.Config
	log      *zap.Logger
	opened   api.Commands
	closers  []func()
}

func (a *app) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.configFile, "config", "", "the TOML file (CTRBOX_CONFIG; default "+config.DefaultFile+")")
	a.flags = map[string]*string{}
	for key, usage := range settingFlags {
		a.flags[key] = flags.String(strings.ReplaceAll(key, "_", "-"), "", usage)
	}
}

func (a *app) config() (*config.Config, error) {
	if a.settings != nil {
		return a.settings, nil
	}
	values := map[string]string{}
	for key, value := range a.flags {
		values[key] = *value
	}
	settings, err := config.Load(a.configFile, values)
	if err == nil {
		a.settings = settings
	}
	return settings, err
}

func (a *app) logger(levelName string, lifetime api.Lifetime) *zap.Logger {
	level, _ := zapcore.ParseLevel(levelName)
	// A command's standard error is its user's, or their program's.
	if lifetime != api.Server && level == zapcore.InfoLevel {
		level = zapcore.WarnLevel
	}
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime, encoding.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	a.log = zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(os.Stderr), level))
	return a.log
}

// service returns what does a command's work, and a context that carries the person at the terminal as its caller.
func (a *app) service(ctx context.Context, lifetime api.Lifetime) (context.Context, api.Commands, error) {
	var err error
	if a.opened == nil {
		a.opened, err = a.local(lifetime)
	}
	caller := api.Caller{Owner: api.RootOwner, Admin: true, Progress: func(step string) { fmt.Fprintln(os.Stderr, "ctrbox:", step) }}
	return api.WithCaller(ctx, caller), a.opened, err
}

// images does one request of `ctrbox images`.
func (a *app) images(command *cobra.Command, request api.ImageRequest) (*api.ImageResult, error) {
	if _, err := request.Runtimes(); err != nil {
		return nil, err
	}
	ctx, service, err := a.service(command.Context(), api.OneCall)
	if err != nil {
		return nil, err
	}
	return service.Image(ctx, request)
}

func (a *app) close() {
	for _, closer := range a.closers {
		closer()
	}
}

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func confirm(ctx context.Context, question string) bool {
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	answered := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answered <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answered:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
