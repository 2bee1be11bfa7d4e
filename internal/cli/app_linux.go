package cli

import (
	containerdlog "github.com/containerd/log"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/engine"
)

// hostCommands work beside containerd, and not through a relay. Each is in a file that ends in _linux.go, and has a line in app_other.go.
func hostCommands(a *app) []*cobra.Command {
	return []*cobra.Command{
		specCommand(a),
		resetCommand(a),
		tokenCommand(a),
		relayCommand(a),
		doctorCommand(a),
	}
}

// engine creates an engine in this process. app.close closes it.
func (a *app) engine(lifetime api.Lifetime) (*engine.Engine, error) {
	settings, err := a.config()
	if err != nil {
		return nil, err
	}
	log := a.logger(settings.LogLevel, lifetime)
	_ = containerdlog.SetLevel("error")
	opened, err := engine.New(settings, log, lifetime)
	if err != nil {
		return nil, err
	}
	a.closers = append(a.closers, func() {
		if err := opened.Close(); err != nil {
			log.Warn("something was left for the next start to sweep", zap.Error(err))
		}
	})
	return opened, nil
}

func (a *app) local(lifetime api.Lifetime) (api.Service, error) { return a.engine(lifetime) }
