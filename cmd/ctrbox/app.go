package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	containerdlog "github.com/containerd/log"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"ctrbox/internal/api"
	"ctrbox/internal/config"
	"ctrbox/internal/engine"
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
	opened   *engine.Engine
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

// engine returns the engine of this process, which close closes.
func (a *app) engine(lifetime engine.Lifetime) (*engine.Engine, error) {
	settings, err := a.config()
	if err != nil {
		return nil, err
	}
	level, _ := zapcore.ParseLevel(settings.LogLevel)
	// A command's standard error is its user's, or their program's.
	if lifetime != engine.Server && level == zapcore.InfoLevel {
		level = zapcore.WarnLevel
	}
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime, encoding.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	a.log = zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(os.Stderr), level))
	_ = containerdlog.SetLevel("error")
	a.opened, err = engine.New(settings, a.log, lifetime)
	return a.opened, err
}

// service returns what does a command's work, and a context that carries the person at the terminal as its caller.
func (a *app) service(ctx context.Context, lifetime engine.Lifetime) (context.Context, api.Service, error) {
	opened, err := a.engine(lifetime)
	caller := api.Caller{Owner: api.RootOwner, Admin: true, Progress: func(step string) { fmt.Fprintln(os.Stderr, "ctrbox:", step) }}
	return api.WithCaller(ctx, caller), opened, err
}

func (a *app) withImages(command *cobra.Command, action storeAction) error {
	opened, err := a.engine(engine.OneCall)
	if err != nil {
		return err
	}
	store, err := opened.Images(command.Context())
	if err != nil {
		return err
	}
	return action(command.Context(), store)
}

func (a *app) close() {
	if a.opened == nil {
		return
	}
	if err := a.opened.Close(); err != nil {
		a.log.Warn("something was left for the next start to sweep", zap.Error(err))
	}
}

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
